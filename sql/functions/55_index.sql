-- The word index, and rebuilding what is derived from a memory when the code that derives it changes.

CREATE FUNCTION memfw._count_in(name text, space text, step int, words int) RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    remaining bigint;
BEGIN
    INSERT INTO memfw.namespaces AS n VALUES (name, space, step, step * words)
    ON CONFLICT (tenant, namespace) DO UPDATE SET memories = n.memories + step, length = n.length + step * words
    RETURNING memories INTO remaining;
    IF remaining = 0 THEN
        DELETE FROM memfw.namespaces WHERE tenant = name AND namespace = space;
    END IF;
END $$;

CREATE FUNCTION memfw._add_words(name text, id uuid, space text, counts jsonb) RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    total int := (SELECT coalesce(sum(value::int), 0) FROM jsonb_each(counts));
BEGIN
    INSERT INTO memfw.words SELECT name, space, key, id, value::int, total FROM jsonb_each(counts);
    PERFORM memfw._count_in(name, space, 1, total);
    PERFORM memfw._await_comparison(name, id, space);
END $$;

CREATE FUNCTION memfw._remove_words(name text, id uuid, space text) RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    total int;
BEGIN
    -- `|| ''` keeps this on the index by memory, and off the tenant's whole word index.
    WITH removed AS (DELETE FROM memfw.words WHERE memory = id AND tenant || '' = name RETURNING length)
    SELECT coalesce(max(length), 0) INTO total FROM removed;
    PERFORM memfw._count_in(name, space, -1, total);
END $$;

-- For each asked word that the namespace lacks, the two words on either side of it that begin with its root.
CREATE FUNCTION memfw._akin(name text, space text, asked text[], roots text[]) RETURNS text[] STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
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

CREATE FUNCTION memfw._unindexed(name text, version text, most int) RETURNS SETOF uuid STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT c.memory FROM memfw.contents c WHERE c.tenant = name AND c.index_version < version
    UNION ALL
    SELECT c.memory FROM memfw.contents c WHERE c.tenant = name AND c.index_version > version LIMIT most;
END $$;

CREATE FUNCTION memfw._index_version() RETURNS text
STABLE LANGUAGE plpython3u
SECURITY INVOKER SET search_path = pg_catalog, pg_temp
AS $$ return @call@("index.version") $$;

CREATE FUNCTION memfw._rebuild(tenant text, ids uuid[]) RETURNS void
VOLATILE LANGUAGE plpython3u
SECURITY INVOKER SET search_path = pg_catalog, pg_temp
AS $$ @call@("index.rebuild", tenant, ids) $$;

CREATE FUNCTION memfw.rebuild(count int, tenant text DEFAULT NULL) RETURNS int VOLATILE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@ AS $$
DECLARE
    name text := memfw._tenant(tenant, '{housekeeper}');
    ids uuid[];
BEGIN
    IF NOT EXISTS (SELECT FROM memfw._unindexed(name, memfw._index_version(), 1)) THEN
        RETURN 0;
    END IF;
    -- The sequencer's lock, or an entry could take a memory out of recall while its words go back in.
    PERFORM FROM memfw.tenants t WHERE t.tenant = name FOR UPDATE;
    ids := ARRAY(SELECT memfw._unindexed(name, memfw._index_version(), count));
    PERFORM memfw._rebuild(name, ids);
    RETURN cardinality(ids);
END $$;
COMMENT ON FUNCTION memfw.rebuild IS 'index again some memories that another version indexed; returns how many';
GRANT EXECUTE ON FUNCTION memfw.rebuild TO memfw_housekeeper;
