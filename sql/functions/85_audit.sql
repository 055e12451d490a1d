-- Export and verification. All are STABLE, so each sees one snapshot while others write.

-- A row without an id goes out under the nil UUID, which no memory has.
CREATE FUNCTION memfw_internal._memory_ids(name text) RETURNS SETOF uuid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT coalesce(memory, '00000000-0000-0000-0000-000000000000') FROM (
        SELECT memory FROM memfw.memories WHERE tenant = name
        UNION SELECT memory FROM memfw.contents WHERE tenant = name
        UNION SELECT memory FROM memfw.vectors WHERE tenant = name
        UNION SELECT memory FROM memfw.exemplars WHERE tenant = name) stored
    ORDER BY 1;
END $$;

CREATE FUNCTION memfw_internal._export(tenant text, reviewer boolean) RETURNS SETOF text
STABLE LANGUAGE plpython3u
AS $$ return @call@("export.text_lines", tenant, reviewer) $$;

-- PL/pgSQL finishes before it returns a row, so a caller cannot fetch from the cursors inside.
CREATE FUNCTION memfw.export(tenant text DEFAULT NULL) RETURNS SETOF text STABLE LANGUAGE plpgsql
@entry(app, housekeeper, reviewer) 'the lines of an export; an application''s leaves out quarantined content' AS $$
BEGIN
    RETURN QUERY SELECT memfw_internal._export(name, memfw_internal._reads_quarantine(name));
END $$;

-- Each memory's content beside the data that was derived from it.
CREATE FUNCTION memfw_internal._derived(name text)
RETURNS TABLE (
    memory uuid, content json, written bigint, fingerprint bytea, index_version text, opening text, line uuid, verdict text,
    partly_held boolean, marks uuid[], postings json
) STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT c.memory, memfw_internal._content(c), c.written, c.fingerprint, c.index_version, c.opening, c.line,
        m.verdict, m.partly_held, ARRAY(SELECT p.trusted FROM memfw.conflicts p WHERE p.tenant = name AND p.memory = c.memory),
        coalesce(w.postings, '[]')
    FROM memfw.contents c
    LEFT JOIN LATERAL (SELECT m.verdict, m.partly_held FROM memfw.memories m WHERE m.tenant = name AND m.memory = c.memory LIMIT 1) m ON true
    LEFT JOIN (
        SELECT w.memory, json_agg(json_build_array(w.namespace, w.word, w.count, w.length)) AS postings
        FROM memfw.words w WHERE w.tenant = name GROUP BY w.memory) w USING (memory)
    WHERE c.tenant = name ORDER BY c.memory;
END $$;

-- What the table namespaces should hold.
CREATE FUNCTION memfw_internal._totals(name text) RETURNS TABLE (namespace text, memories bigint, length bigint) STABLE LANGUAGE sql AS $$
    SELECT r.namespace, count(*), coalesce(sum(w.length), 0) FROM memfw._current r
    LEFT JOIN (SELECT DISTINCT w.memory, w.length FROM memfw.words w WHERE w.tenant = name) w USING (memory)
    WHERE r.tenant = name GROUP BY r.namespace
$$;

-- Rows that disagree with the other tables.
CREATE FUNCTION memfw_internal._stray_rows(name text) RETURNS TABLE (place text, index bigint, memory uuid) STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT DISTINCT 'the word index', NULL::bigint, w.memory FROM memfw.words w
    WHERE w.tenant = name AND NOT EXISTS (SELECT FROM memfw.contents c WHERE c.tenant = name AND c.memory = w.memory)
    UNION ALL
    SELECT DISTINCT 'the table conflicts', NULL::bigint, p.memory FROM memfw.conflicts p
    WHERE p.tenant = name AND NOT EXISTS (SELECT FROM memfw.contents c WHERE c.tenant = name AND c.memory = p.memory)
    UNION ALL
    -- A memory that waits to be indexed may have no copy yet.
    SELECT DISTINCT 'the table origins', NULL::bigint, o.memory FROM (
        SELECT memory, source, namespace, key, derived_from, line, 1 AS side FROM memfw.origins WHERE tenant = name
        UNION ALL
        SELECT memory, source, namespace, key, derived_from, line, -1 FROM memfw.contents c
        WHERE tenant = name AND (index_version = memfw_internal._index_version()
            OR EXISTS (SELECT FROM memfw.origins o WHERE o.tenant = name AND o.memory = c.memory))) o
    GROUP BY o.memory, o.source, o.namespace, o.key, o.derived_from, o.line HAVING sum(side) <> 0
    UNION ALL
    SELECT 'a column of memories', NULL, m.memory FROM memfw.memories m
    WHERE m.tenant = name AND m.life = 'erased' AND (m.verdict IS NOT NULL OR m.partly_held)
    UNION ALL
    SELECT 'a column of vectors', NULL, v.memory
    FROM (SELECT *, row_number() OVER (PARTITION BY memory ORDER BY part) - 1 AS due FROM memfw.vectors WHERE tenant = name) v
    JOIN memfw.contents c USING (tenant, memory) WHERE (v.part, v.namespace) IS DISTINCT FROM (v.due, c.namespace)
        OR v.model IS NULL
    UNION ALL
    SELECT 'a column of exemplars', NULL, x.memory
    FROM (SELECT *, row_number() OVER (PARTITION BY memory ORDER BY part) - 1 AS due FROM memfw.exemplars WHERE tenant = name) x
    WHERE x.part IS DISTINCT FROM x.due OR x.model IS NULL
    UNION ALL
    SELECT 'a column of notes', n.index, e.memory FROM memfw.notes n JOIN memfw.entries e USING (tenant, index)
    WHERE n.tenant = name AND n.memory IS DISTINCT FROM e.memory
    UNION ALL
    SELECT 'the table namespaces', NULL, NULL FROM (
        SELECT namespace, memories, length, 1 AS side FROM memfw.namespaces WHERE tenant = name
        UNION ALL
        SELECT *, -1 FROM memfw_internal._totals(name)) both_sides
    GROUP BY namespace, memories, length HAVING sum(side) <> 0
    UNION ALL
    SELECT 'the table tenants', NULL, NULL FROM memfw.tenants WHERE tenant = name HAVING count(*) > 1
    UNION ALL
    SELECT 'the table checkpoints', NULL, NULL FROM memfw.checkpoints WHERE tenant = name HAVING count(*) > 1;
END $$;

CREATE TYPE memfw.report AS (ok boolean, reason text, entries bigint, memories bigint, problems jsonb, restores bigint[]);

CREATE FUNCTION memfw_internal._verify(tenant text, root_key text, checkpoint text) RETURNS memfw.report
STABLE LANGUAGE plpython3u
AS $$ return @call@("verify.verify", tenant, root_key, checkpoint) $$;

CREATE FUNCTION memfw.verify(root_key text DEFAULT NULL, checkpoint text DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS memfw.report STABLE LANGUAGE sql
@entry(app, housekeeper, reviewer) 'check everything stored, best against a root key and a checkpoint kept outside'
AS $$ SELECT memfw_internal._verify(memfw_internal._tenant(tenant), root_key, checkpoint) $$;

CREATE FUNCTION memfw_internal._verify_rows(tenant text, root_key text) RETURNS boolean
STABLE LANGUAGE plpython3u
AS $$ return @call@("verify.rows_hold", tenant, root_key) $$;

CREATE FUNCTION memfw_internal.verify_rows(root_key text DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS boolean STABLE LANGUAGE sql
@entry(app, housekeeper, reviewer) 'for a client that replays the entries itself: whether every other row follows from them'
AS $$ SELECT memfw_internal._verify_rows(memfw_internal._tenant(tenant), root_key) $$;
