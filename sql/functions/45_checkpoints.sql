-- Checkpoints, and the head map that is signed with each.

-- From the root down to each memory's bucket.
CREATE FUNCTION memfw_internal._map_paths(name text, ids uuid[]) RETURNS SETOF bytea STABLE LANGUAGE plpgsql AS $$
DECLARE
    branch constant bytea := decode('03', 'hex');  -- its first byte
BEGIN
    RETURN QUERY
    WITH RECURSIVE path (depth, digits, node) AS (
        SELECT -1, ARRAY(SELECT replace(id::text, '-', '') FROM unnest(ids) id), branch
        UNION ALL
        SELECT p.depth + 1, below.digits, (
            SELECT n.node FROM memfw.map_nodes n WHERE n.tenant = name AND n.prefix = below.prefix LIMIT 1)
        FROM path p, LATERAL (
            SELECT left(d, p.depth + 1) AS prefix, array_agg(d) AS digits FROM unnest(p.digits) d GROUP BY 1) below
        WHERE substr(p.node, 1, 1) = branch AND p.depth < 32)
    SELECT p.node FROM path p WHERE p.depth >= 0 AND p.node IS NOT NULL;
END $$;

-- The last entry of each chain that moved between two sizes. An entry's nodes start with its own hash.
CREATE FUNCTION memfw_internal._moved(name text, start bigint, size bigint)
RETURNS TABLE (memory uuid, chain text, hash bytea, signature bytea) STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT ON (1, 2) e.memory, e.chain, e.hash, e.signature FROM (
        SELECT e.memory, e.chain, e.index, substr(e.nodes, 1, 32) AS hash, e.signature FROM memfw.entries e
        WHERE e.tenant = name AND e.index >= start AND e.index < size OFFSET 0) e
    WHERE e.memory IS NOT NULL ORDER BY 1, 2, e.index DESC;
END $$;

CREATE FUNCTION memfw_internal._keep_checkpoint(name text, note text, map bytea, prefixes text[], nodes bytea[])
RETURNS void VOLATILE LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO memfw.checkpoints VALUES (name, note, map)
    ON CONFLICT (tenant) DO UPDATE SET note = excluded.note, map = excluded.map;
    INSERT INTO memfw.map_nodes SELECT name, n.* FROM unnest(prefixes, nodes) n
    ON CONFLICT (tenant, prefix) DO UPDATE SET node = excluded.node;
END $$;

CREATE FUNCTION memfw_internal._damage(tenant text) RETURNS text
STABLE LANGUAGE plpython3u
AS $$ return @call@("checkpoints.damage", tenant) $$;

CREATE FUNCTION memfw_internal._publish(tenant text, note text, map bytea) RETURNS void
VOLATILE LANGUAGE plpython3u
AS $$ @call@("checkpoints.publish", tenant, note, map) $$;

CREATE FUNCTION memfw_internal.publish(note text, map bytea, tenant text DEFAULT NULL) RETURNS void VOLATILE LANGUAGE plpgsql
@entry(housekeeper) 'store a checkpoint and its head map, if they verify and are the newest' AS $$
BEGIN
    PERFORM memfw_internal._lock(name);
    PERFORM memfw_internal._publish(name, note, map);
END $$;
