-- The memories of a namespace that match a query best, by meaning and by words.
-- 20_access.sql explains `OFFSET 0` and `LIMIT 1`. Long lists are sorted by whole numbers, which is much faster.

CREATE FUNCTION memfw_internal._calibration() RETURNS jsonb IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
BEGIN
    RETURN '@calibration@'::jsonb;
END $$;

CREATE FUNCTION memfw_internal._constant(name text) RETURNS float8 IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (memfw_internal._calibration() -> name)::float8 / 1000;
END $$;

-- Vectors of any other width are searched exactly.
CREATE FUNCTION memfw_internal._has_graph(width int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN to_regclass('memfw.vectors_' || width::text) IS NOT NULL;
END $$;

-- All that ranking needs of a recallable memory, so that it is looked up once.
CREATE TYPE memfw._match AS (
    memory uuid, trust text, label text, weight int, derived boolean, text text, session text, happened timestamptz,
    written bigint, key text, space text, cosine float8, words float8
);

-- A query names the width of its graph, so each graph has a function that keeps its plan.
DO $graphs$
DECLARE
    width text;
BEGIN
    FOR width IN
        SELECT substring(relname FROM '^vectors_(\d+)$') FROM pg_class
        WHERE relnamespace = 'memfw'::regnamespace AND relname ~ '^vectors_\d+$'
    LOOP
        EXECUTE format($function$
            CREATE FUNCTION memfw_internal._search_graph_%1$s(
                name text, first text, last text, embedder text, probe @extschema:vector@.halfvec, filter jsonpath, pool int
            ) RETURNS SETOF memfw._match STABLE LANGUAGE plpgsql
            SECURITY INVOKER SET search_path = pg_catalog, pg_temp
            SET enable_sort = off SET hnsw.iterative_scan = relaxed_order SET hnsw.ef_search = 64 AS $$
            BEGIN
                RETURN QUERY
                SELECT r.memory, r.trust, r.label, r.weight, r.derived, r.text, r.session, r.happened, r.written, r.key, r.namespace,
                    NULL::float8, 0::float8  -- no cosine, since the graph may have missed a nearer passage
                FROM (
                    SELECT v.memory FROM memfw.vectors v
                    WHERE @extschema:vector@.vector_dims(v.embedding) = %1$s
                      AND v.tenant = name AND v.model = embedder AND v.namespace BETWEEN first AND last
                    ORDER BY v.embedding::@extschema:vector@.halfvec(%1$s) OPERATOR(@extschema:vector@.<#>) probe OFFSET 0) near, LATERAL (
                    SELECT * FROM memfw._recallable r
                    WHERE r.tenant = name AND r.memory = near.memory AND (filter IS NULL OR r.document @@ filter) LIMIT 1) r
                LIMIT pool;
            END $$
        $function$, width);
    END LOOP;
END $graphs$;

-- All tenants share a graph, so the smaller a part of it is, the longer a search for that part takes.
CREATE FUNCTION memfw_internal._suits_graph(memories float8, width int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN memories > 2000 AND memfw_internal._has_graph(width)
        AND memories ^ 2 > 700 * (SELECT reltuples FROM pg_class WHERE oid = 'memfw.vectors'::regclass);
END $$;

-- The memories nearest to `probe` in the namespaces from `first` to `last`: nearest first, and some perhaps twice.
-- The planner chooses badly under row-level security, so this does.
CREATE FUNCTION memfw_internal._nearest(
    name text, first text, last text, embedder text, probe @extschema:vector@.halfvec, filter jsonpath, pool int
) RETURNS SETOF memfw._match ROWS 50 STABLE LANGUAGE plpgsql AS $$
DECLARE
    width int := @extschema:vector@.vector_dims(probe);
    size float8 := (SELECT sum(n.memories) FROM memfw.namespaces n WHERE n.tenant = name AND n.namespace BETWEEN first AND last);
    met int := 0;
BEGIN
    IF memfw_internal._suits_graph(size, width) THEN
        RETURN QUERY EXECUTE format('SELECT * FROM memfw_internal._search_graph_%s($1, $2, $3, $4, $5, $6, $7)', width)
        USING name, first, last, embedder, probe, filter, pool;
        GET DIAGNOSTICS met = ROW_COUNT;
    END IF;
    IF 2 * met > pool THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT r.memory, r.trust, r.label, r.weight, r.derived, r.text, r.session, r.happened, r.written, r.key, r.namespace,
        -near.distance, 0::float8
    FROM (
        SELECT * FROM (
            SELECT v.memory, min(v.embedding OPERATOR(@extschema:vector@.<#>) probe) AS distance FROM memfw.vectors v
            WHERE v.tenant = name AND v.model = embedder AND v.namespace BETWEEN first AND last GROUP BY v.memory) v
        ORDER BY (v.distance * 1e9)::bigint OFFSET 0) near, LATERAL (
        SELECT * FROM memfw._recallable r
        WHERE r.tenant = name AND r.memory = near.memory AND (filter IS NULL OR r.document @@ filter) LIMIT 1) r
    LIMIT pool;
END $$;

CREATE TYPE memfw._term AS (word text, common_in text[], idf float8, mean_length float8);

-- Each asked word's rarity in these namespaces together, and where more than `most` memories have it. Ids are random,
-- so the place of the last one read tells how many follow. A handful of memories says nothing of what is common,
-- so they count as at least `fewest`.
CREATE FUNCTION memfw_internal._terms(name text, spaces text[], asked text[], most int) RETURNS memfw._term[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT (a.word, coalesce(h.common_in, '{}'),
            ln(1 + (greatest(greatest(n.memories, (memfw_internal._calibration() -> 'fewest')::int) - h.holders, 0) + 0.5) / (h.holders + 0.5)),
            greatest(n.length::float8 / greatest(n.memories, 1), 1))::memfw._term
        FROM (
            SELECT sum(n.memories) AS memories, sum(n.length) AS length FROM unnest(spaces) space, LATERAL (
                SELECT * FROM memfw.namespaces n WHERE n.tenant = name AND n.namespace = space LIMIT 1) n) n
        CROSS JOIN unnest(asked) AS a (word)
        CROSS JOIN LATERAL (
            SELECT array_agg(space) FILTER (WHERE read.count > most) AS common_in,
                sum(CASE WHEN read.count <= most THEN read.count ELSE (
                    SELECT most * 2 ^ 32 / (('x' || left(edge.memory::text, 8))::bit(32)::bigint + 1) FROM (
                        SELECT w.memory FROM memfw.words w WHERE w.tenant = name AND w.namespace = space AND w.word = a.word
                        ORDER BY w.memory OFFSET most LIMIT 1) edge) END) AS holders
            FROM unnest(spaces) space, LATERAL (
                SELECT count(*) FROM (
                    SELECT FROM memfw.words w WHERE w.tenant = name AND w.namespace = space AND w.word = a.word LIMIT most + 1) w) read) h
        WHERE h.holders > 0);
END $$;

-- The best `pool` memories by meaning and as many by words, and the `timely` ones, each with both scores.
CREATE FUNCTION memfw_internal._matches(
    name text, space text, terms memfw._term[], embedder text, probe @extschema:vector@.halfvec, filter jsonpath, pool int,
    timely uuid[]
) RETURNS SETOF memfw._match ROWS 50 STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    k1 float8 := memfw_internal._constant('bm25_k1');
    b float8 := memfw_internal._constant('bm25_b');
    common memfw._term[] := ARRAY(SELECT t FROM unnest(terms) t WHERE space = ANY (t.common_in));
BEGIN
    RETURN QUERY
    -- Rare words bring candidates. Common ones only add to their scores.
    WITH by_rare_words AS MATERIALIZED (
        SELECT * FROM (
            SELECT w.memory, sum(t.idf * w.count / (w.count + k1 * (1 - b + b * w.length / t.mean_length))) AS score
            FROM unnest(terms) t, LATERAL (
                SELECT w.memory, w.count, w.length FROM memfw.words w
                WHERE w.tenant = name AND w.namespace = space AND w.word = t.word OFFSET 0) w
            WHERE space <> ALL (t.common_in) GROUP BY w.memory) w
        ORDER BY (w.score * 1e9)::bigint DESC, w.memory),
    candidates AS (
        SELECT n.memory, n.trust, n.label, n.weight, n.derived, n.text, n.session, n.happened, n.written, n.key, n.space,
            n.cosine, coalesce(w.score, 0) AS score
        FROM memfw_internal._nearest(name, space, space, embedder, probe, filter, pool) n LEFT JOIN by_rare_words w USING (memory)
        WHERE probe IS NOT NULL
        UNION ALL
        -- An expired memory keeps its words, and must take no other's place.
        (SELECT r.memory, r.trust, r.label, r.weight, r.derived, r.text, r.session, r.happened, r.written, r.key, r.namespace, NULL, w.score
         FROM by_rare_words w, LATERAL (
            SELECT * FROM memfw._recallable r
            WHERE r.tenant = name AND r.memory = w.memory AND (filter IS NULL OR r.document @@ filter) LIMIT 1) r
         LIMIT pool)
        UNION ALL
        SELECT r.memory, r.trust, r.label, r.weight, r.derived, r.text, r.session, r.happened, r.written, r.key, r.namespace,
            NULL, coalesce(w.score, 0)
        FROM unnest(timely) AS t (memory) LEFT JOIN by_rare_words w USING (memory), LATERAL (
            SELECT * FROM memfw._recallable r WHERE r.tenant = name AND r.memory = t.memory LIMIT 1) r
        WHERE timely IS NOT NULL)
    SELECT c.memory, c.trust, c.label, c.weight, c.derived, c.text, c.session, c.happened, c.written, c.key, c.space,
        CASE WHEN probe IS NOT NULL THEN coalesce(c.cosine, (
            SELECT max(CASE v.model WHEN embedder THEN -(v.embedding OPERATOR(@extschema:vector@.<#>) probe) END)
            FROM memfw.vectors v WHERE v.tenant = name AND v.memory = c.memory)) END,
        c.score + CASE WHEN cardinality(common) = 0 THEN 0 ELSE (
            SELECT coalesce(sum((
                SELECT t.idf * w.count / (w.count + k1 * (1 - b + b * w.length / t.mean_length)) FROM memfw.words w
                WHERE w.tenant = name AND w.namespace = space AND w.word = t.word AND w.memory = c.memory)), 0)
            FROM unnest(common) t) END
    FROM (SELECT DISTINCT ON (c.memory) * FROM candidates c ORDER BY c.memory, c.cosine DESC NULLS LAST) c;
END $$;
