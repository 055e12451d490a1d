-- Mending derived rows. Python says what they should be, once the log has verified.

-- This goes first, since the log is read in this order. It takes two steps, since entries may have changed places.
CREATE FUNCTION memfw_internal._renumber(name text) RETURNS TABLE (place text, index bigint) VOLATILE LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    aside constant bigint := 2 ^ 62;
BEGIN
    UPDATE memfw.entries SET index = (body::jsonb ->> 'index')::bigint - aside WHERE tenant = name AND index::text <> CASE
        WHEN pg_input_is_valid(body, 'jsonb') THEN substring(body::jsonb ->> 'index' FROM '^[0-9]{1,18}$') END;
    RETURN QUERY UPDATE memfw.entries SET index = index + aside WHERE tenant = name AND index < 0 RETURNING 'a column of entries', index;
END $$;

-- What follows from the entries alone. `misfiled` has the columns that some should have, and `live` every memory's row.
CREATE FUNCTION memfw_internal._mend_log(name text, key text, misfiled json, live json)
RETURNS TABLE (place text, index bigint, memory uuid) VOLATILE LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    wrong uuid[] := ARRAY(
        SELECT DISTINCT (r.m).memory FROM (
            SELECT m FROM memfw.memories m WHERE m.tenant = name UNION ALL SELECT m FROM json_populate_recordset(NULL::memfw.memories, live) m
        ) r GROUP BY r.m HAVING count(*) = 1);
BEGIN
    RETURN QUERY INSERT INTO memfw.tenants AS t VALUES (name, decode(key, 'hex')) ON CONFLICT (tenant)
        DO UPDATE SET root_key = excluded.root_key WHERE t.root_key <> excluded.root_key RETURNING 'tenants.root_key', NULL::bigint, NULL::uuid;
    RETURN QUERY UPDATE memfw.entries e SET memory = d.memory, chain = d.chain, nodes = decode(d.nodes, 'hex')
        FROM json_to_recordset(misfiled) AS d (index bigint, memory uuid, chain text, nodes text)
        WHERE e.tenant = name AND e.index = d.index RETURNING 'a column of entries', e.index, e.memory;
    DELETE FROM memfw.memories WHERE tenant = name AND memory = ANY (wrong);
    INSERT INTO memfw.memories SELECT m.* FROM json_populate_recordset(NULL::memfw.memories, live) m JOIN unnest(wrong) w (memory) USING (memory);
    RETURN QUERY SELECT 'a column of memories', NULL::bigint, unnest(wrong);
END $$;

-- All but what index.rebuild then derives for the same memories.
CREATE FUNCTION memfw_internal._mend_rows(name text, faults json) RETURNS void VOLATILE LANGUAGE plpgsql AS $$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT DISTINCT * FROM json_to_recordset(faults) AS (place text, index bigint, memory uuid) LOOP
        DELETE FROM memfw.words WHERE memory = f.memory AND tenant || '' = name;
        DELETE FROM memfw.conflicts WHERE tenant = name AND memory = f.memory;
        DELETE FROM memfw.origins WHERE tenant = name AND memory = f.memory;
        IF f.place = 'a column of vectors' THEN
            WITH old AS (DELETE FROM memfw.vectors WHERE tenant = name AND memory = f.memory RETURNING *)
            INSERT INTO memfw.vectors SELECT tenant, memory, row_number() OVER (ORDER BY part) - 1, c.namespace, model, embedding
            FROM old JOIN memfw.contents c USING (tenant, memory);
        ELSIF f.place = 'a column of exemplars' THEN
            WITH old AS (DELETE FROM memfw.exemplars WHERE tenant = name AND memory = f.memory RETURNING *)
            INSERT INTO memfw.exemplars SELECT tenant, memory, row_number() OVER (ORDER BY part) - 1, model, embedding FROM old;
        ELSIF f.place = 'a column of notes' THEN
            UPDATE memfw.notes SET memory = f.memory WHERE tenant = name AND index = f.index;
        ELSIF f.place IN ('checkpoints.map', 'the table map_nodes') THEN
            UPDATE memfw.checkpoints SET map = NULL WHERE tenant = name;
            DELETE FROM memfw.map_nodes WHERE tenant = name;
        END IF;
    END LOOP;
    DELETE FROM memfw.namespaces WHERE tenant = name;
    INSERT INTO memfw.namespaces SELECT name, * FROM memfw_internal._totals(name);
END $$;

CREATE FUNCTION memfw_internal._repair(tenant text, root_key text, checkpoint text) RETURNS json
VOLATILE LANGUAGE plpython3u
AS $$ return @call@("repair.repair", tenant, root_key, checkpoint) $$;

CREATE FUNCTION memfw_internal.repair(root_key text, checkpoint text, tenant text DEFAULT NULL) RETURNS json VOLATILE LANGUAGE plpgsql
@entry(housekeeper) 'mend what is derived, if the log verifies; the caller then signs the head map' AS $$
BEGIN
    PERFORM memfw_internal._lock(name);
    RETURN memfw_internal._repair(name, root_key, checkpoint);
END $$;
