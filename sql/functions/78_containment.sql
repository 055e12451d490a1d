-- Containment: what comes from a distrusted source, or from a quarantined memory, is held.

CREATE FUNCTION memfw.distrust(source text, distrusted boolean DEFAULT true, tenant text DEFAULT NULL, prefix boolean DEFAULT false)
RETURNS uuid VOLATILE LANGUAGE plpgsql
@entry(reviewer) 'ask to hold all that a source wrote or writes, or to undo that; returns the request''s id' AS $$
BEGIN
    PERFORM memfw_internal._check_string('source', source);
    IF distrusted IS NULL OR prefix IS NULL THEN
        PERFORM memfw_internal._fail('invalid', 'distrusted must be true or false, and so must prefix');
    END IF;
    RETURN memfw_internal._file(name, 'distrust', NULL,
        jsonb_strip_nulls(jsonb_build_object('distrusted', distrusted, 'prefix', nullif(prefix, false))), source);
END $$;

-- A source's name is a caller's string, so its entry holds it as a note.
CREATE FUNCTION memfw_internal._order_notes(name text) RETURNS json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(json_build_object('index', n.index, 'salt', encode(n.salt, 'hex'), 'text', n.text)), '[]')
        FROM memfw.notes n WHERE n.tenant = name AND n.memory IS NULL);
END $$;

CREATE FUNCTION memfw_internal.order_notes(tenant text DEFAULT NULL) RETURNS json STABLE LANGUAGE sql
@entry(housekeeper, reviewer) 'the notes of the tenant chain''s entries, which name the distrusted sources'
AS $$ SELECT memfw_internal._order_notes(memfw_internal._tenant(tenant, '{housekeeper, reviewer}')) $$;

CREATE FUNCTION memfw.lineage(ids uuid[], source text DEFAULT NULL, tenant text DEFAULT NULL, prefix boolean DEFAULT false)
RETURNS TABLE (id uuid, derived boolean) STABLE LANGUAGE plpgsql
@entry(housekeeper, reviewer) 'these memories, those of this source or prefix, and all that derive from them, parents first' AS $$
#variable_conflict use_variable
DECLARE
    roots uuid[] := ids || ARRAY(SELECT memfw_internal._of_source(name, source, prefix));
BEGIN
    RETURN QUERY
    SELECT r.memory, r.memory NOT IN (SELECT unnest(roots)) FROM memfw_internal._lineage(name, roots) r (memory)
    WHERE EXISTS (SELECT FROM memfw._origins o WHERE o.tenant = name AND o.memory = r.memory OFFSET 0)
    ORDER BY (SELECT c.written FROM memfw.contents c WHERE c.tenant = name AND c.memory = r.memory LIMIT 1);
END $$;
