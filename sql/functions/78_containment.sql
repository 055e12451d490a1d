-- Containment: what comes from a distrusted source, or from a quarantined memory, is held.

CREATE FUNCTION memfw.distrust(source text, distrusted boolean DEFAULT true, tenant text DEFAULT NULL, prefix boolean DEFAULT false)
RETURNS uuid VOLATILE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@ AS $$
DECLARE
    name text := memfw_internal._tenant(tenant, '{reviewer}');
BEGIN
    PERFORM memfw_internal._check_string('source', source);
    IF distrusted IS NULL OR prefix IS NULL THEN
        PERFORM memfw_internal._fail('invalid', 'distrusted must be true or false, and so must prefix');
    END IF;
    RETURN memfw_internal._file(name, 'distrust', NULL,
        jsonb_strip_nulls(jsonb_build_object('distrusted', distrusted, 'prefix', nullif(prefix, false))), source);
END $$;
COMMENT ON FUNCTION memfw.distrust IS 'ask to hold all that a source wrote or writes, or to undo that; returns the request''s id';
GRANT EXECUTE ON FUNCTION memfw.distrust TO memfw_reviewer;

-- A source's name is a caller's string, so its entry holds it as a note.
CREATE FUNCTION memfw_internal._order_notes(name text) RETURNS json STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(json_build_object('index', n.index, 'salt', encode(n.salt, 'hex'), 'text', n.text)), '[]')
        FROM memfw.notes n WHERE n.tenant = name AND n.memory IS NULL);
END $$;

CREATE FUNCTION memfw_internal.order_notes(tenant text DEFAULT NULL) RETURNS json STABLE LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@
AS $$ SELECT memfw_internal._order_notes(memfw_internal._tenant(tenant, '{housekeeper, reviewer}')) $$;
COMMENT ON FUNCTION memfw_internal.order_notes IS 'the notes of the tenant chain''s entries, which name the distrusted sources';
GRANT EXECUTE ON FUNCTION memfw_internal.order_notes TO memfw_housekeeper, memfw_reviewer;

CREATE FUNCTION memfw.lineage(ids uuid[], source text DEFAULT NULL, tenant text DEFAULT NULL, prefix boolean DEFAULT false)
RETURNS TABLE (id uuid, derived boolean) STABLE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@ AS $$
#variable_conflict use_variable
DECLARE
    name text := memfw_internal._tenant(tenant, '{housekeeper, reviewer}');
    roots uuid[] := ids || ARRAY(SELECT memfw_internal._of_source(name, source, prefix));
BEGIN
    RETURN QUERY
    SELECT r.memory, r.memory NOT IN (SELECT unnest(roots)) FROM memfw_internal._lineage(name, roots) r (memory)
    WHERE EXISTS (SELECT FROM memfw._origins o WHERE o.tenant = name AND o.memory = r.memory OFFSET 0)
    ORDER BY (SELECT c.written FROM memfw.contents c WHERE c.tenant = name AND c.memory = r.memory LIMIT 1);
END $$;
COMMENT ON FUNCTION memfw.lineage IS 'these memories, those of this source or prefix, and all that derive from them, parents first';
GRANT EXECUTE ON FUNCTION memfw.lineage TO memfw_housekeeper, memfw_reviewer;
