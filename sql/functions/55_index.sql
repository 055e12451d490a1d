-- The word index, and rebuilding what is derived from a memory when the code that derives it changes.

-- `batch` has each memory's namespace and the counts of its words. `since` is the entry that made it recallable.
CREATE FUNCTION memfw_internal._add_words(name text, batch json) RETURNS void VOLATILE LANGUAGE plpgsql AS $$
BEGIN
    WITH added AS (SELECT * FROM json_to_recordset(batch) AS (id uuid, space text, counts json, total int, since bigint, awaited boolean)),
    postings AS (
        INSERT INTO memfw.words SELECT name, a.space, w.key, a.id, w.value::int, a.total FROM added a, json_each_text(a.counts) w),
    totals AS (
        INSERT INTO memfw.namespaces AS n SELECT name, a.space, count(*), sum(a.total) FROM added a GROUP BY a.space
        ON CONFLICT (tenant, namespace) DO UPDATE SET memories = n.memories + excluded.memories, length = n.length + excluded.length)
    INSERT INTO memfw.uncompared (tenant, memory, due, since, awaited) SELECT name, a.id, clock_timestamp(), a.since, a.awaited FROM added a
    ON CONFLICT (tenant, memory) DO UPDATE SET since = excluded.since, awaited = excluded.awaited, rounds = 0;
END $$;

CREATE FUNCTION memfw_internal._remove_words(name text, ids uuid[], spaces text[]) RETURNS void VOLATILE LANGUAGE plpgsql AS $$
BEGIN
    -- `|| ''` keeps this on the index by memory, and off the tenant's whole word index.
    WITH removed AS (DELETE FROM memfw.words WHERE memory = ANY (ids) AND tenant || '' = name RETURNING memory, namespace, length),
    gone AS (
        SELECT space, sum(memories) AS memories, sum(length) AS length FROM (
            SELECT unnest(spaces) COLLATE "C", 1, 0 UNION ALL SELECT namespace, 0, length FROM (SELECT DISTINCT * FROM removed) r
        ) parts (space, memories, length) GROUP BY space)
    UPDATE memfw.namespaces n SET memories = n.memories - g.memories, length = n.length - g.length
    FROM gone g WHERE n.tenant = name AND n.namespace = g.space AND n.namespace = ANY (spaces);
    DELETE FROM memfw.namespaces n WHERE n.tenant = name AND n.namespace = ANY (spaces) AND n.memories = 0;
END $$;

CREATE FUNCTION memfw_internal._set_derived(name text, batch json, version text) RETURNS void VOLATILE LANGUAGE plpgsql AS $$
DECLARE
    d record;
BEGIN
    FOR d IN SELECT * FROM json_to_recordset(batch) AS (id uuid, opening text, line uuid, verdict text, partly_held boolean) LOOP
        UPDATE memfw.contents c SET opening = d.opening, line = d.line, index_version = version WHERE c.tenant = name AND c.memory = d.id;
        UPDATE memfw.memories m SET verdict = d.verdict, partly_held = d.partly_held
        WHERE m.tenant = name AND m.memory = d.id AND (m.verdict, m.partly_held) IS DISTINCT FROM (d.verdict, d.partly_held);
        DELETE FROM memfw.origins o WHERE o.tenant = name AND o.memory = d.id;
        INSERT INTO memfw.origins SELECT * FROM memfw._origins o WHERE o.tenant = name AND o.memory = d.id;
    END LOOP;
END $$;

-- For each asked word that the namespace lacks, the two words on either side of it that begin with its root.
CREATE FUNCTION memfw_internal._word_forms(name text, space text, asked text[], roots text[]) RETURNS text[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE around (root, below, above, step) AS (
            SELECT a.root COLLATE "C", a.word COLLATE "C", a.word COLLATE "C", 0 FROM unnest(asked, roots) AS a (word, root)
            WHERE a.root IS NOT NULL AND (
                SELECT true FROM memfw.words w WHERE w.tenant = name AND w.namespace = space AND w.word = a.word LIMIT 1) IS NULL
            UNION ALL
            SELECT a.root,
                (SELECT w.word FROM memfw.words w
                 WHERE w.tenant = name AND w.namespace = space AND w.word < a.below AND w.word >= a.root
                 ORDER BY w.word DESC LIMIT 1),
                (SELECT w.word FROM memfw.words w
                 WHERE w.tenant = name AND w.namespace = space AND w.word > a.above AND w.word < a.root || chr(1114111)
                 ORDER BY w.word LIMIT 1),
                a.step + 1
            FROM around a WHERE a.step < 2)
        SELECT f.word FROM around a, unnest(ARRAY[a.below, a.above]) AS f (word) WHERE a.step > 0 AND f.word IS NOT NULL);
END $$;

CREATE FUNCTION memfw_internal._unindexed(name text, version text, most int) RETURNS SETOF uuid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT c.memory FROM memfw.contents c WHERE c.tenant = name AND c.index_version < version
    UNION ALL
    SELECT c.memory FROM memfw.contents c WHERE c.tenant = name AND c.index_version > version LIMIT most;
END $$;

CREATE FUNCTION memfw_internal._index_version() RETURNS text
STABLE LANGUAGE plpython3u
AS $$ return @call@("index.version") $$;

CREATE FUNCTION memfw_internal._rebuild(tenant text, ids uuid[]) RETURNS int
VOLATILE LANGUAGE plpython3u
AS $$ return @call@("index.rebuild", tenant, ids) $$;

CREATE FUNCTION memfw_internal.rebuild(count int, tenant text DEFAULT NULL) RETURNS int VOLATILE LANGUAGE plpgsql
@entry(housekeeper) 'index again some memories that another version indexed; returns how many' AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM memfw_internal._unindexed(name, memfw_internal._index_version(), 1)) THEN
        RETURN 0;
    END IF;
    -- The sequencer's lock, or an entry could take a memory out of recall while its words go back in.
    PERFORM memfw_internal._lock(name);
    RETURN memfw_internal._rebuild(name, ARRAY(SELECT memfw_internal._unindexed(name, memfw_internal._index_version(), count)));
END $$;

CREATE FUNCTION memfw_internal.any_unindexed(tenant text DEFAULT NULL) RETURNS boolean STABLE LANGUAGE sql
@entry(housekeeper) 'whether a rebuild is due, as it is after an upgrade'
AS $$ SELECT EXISTS (SELECT FROM memfw_internal._unindexed(memfw_internal._tenant(tenant, '{housekeeper}'), memfw_internal._index_version(), 1)) $$;
