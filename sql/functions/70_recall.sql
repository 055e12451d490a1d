-- Recall: words and vectors, fused; then the conversation around a turn; then time, weight, label and trust.
-- 20_access.sql explains `OFFSET 0`, `LIMIT 1` and `|| ''`.

CREATE FUNCTION memfw._calibration() RETURNS jsonb IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN '@calibration@'::jsonb;
END $$;

CREATE FUNCTION memfw._constant(name text) RETURNS float8 IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (memfw._calibration() -> name)::float8 / 1000;
END $$;

-- Vectors of any other width are searched exactly.
CREATE FUNCTION memfw._has_graph(width int) RETURNS boolean STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_regclass('memfw.vectors_' || width::text) IS NOT NULL;
END $$;

-- The memories nearest to `probe`. The planner chooses badly under row-level security, so this does.
CREATE FUNCTION memfw._nearest(
    name text, space text, embedder text, probe @extschema:vector@.halfvec, filter jsonpath, pool int
) RETURNS uuid[] STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    width int := @extschema:vector@.vector_dims(probe);
    size float8 := (SELECT n.memories FROM memfw.namespaces n WHERE n.tenant = name AND n.namespace = space);
    found uuid[] := '{}';
BEGIN
    -- All tenants share a graph, so the smaller a namespace's part of it, the longer a search there.
    IF size > 2000 AND memfw._has_graph(width)
        AND size ^ 2 > 300 * (SELECT reltuples FROM pg_class WHERE oid = 'memfw.vectors'::regclass)
    THEN
        found := memfw._search_graph(name, space, embedder, probe, filter, pool);
    END IF;
    IF 2 * cardinality(found) > pool THEN
        RETURN found;
    END IF;
    RETURN ARRAY(
        SELECT near.memory FROM (
            SELECT v.memory FROM memfw.vectors v WHERE v.tenant = name AND v.model = embedder AND v.namespace = space
            GROUP BY v.memory ORDER BY min(v.embedding OPERATOR(@extschema:vector@.<#>) probe) OFFSET 0) near
        WHERE (SELECT true FROM memfw._recallable r
               WHERE r.tenant = name AND r.memory = near.memory AND (filter IS NULL OR r.document @@ filter) LIMIT 1)
        LIMIT pool);
END $$;

CREATE FUNCTION memfw._search_graph(
    name text, space text, embedder text, probe @extschema:vector@.halfvec, filter jsonpath, pool int
) RETURNS uuid[] STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp
SET enable_sort = off SET hnsw.iterative_scan = relaxed_order SET hnsw.ef_search = 64 AS $$
DECLARE
    found uuid[];
BEGIN
    EXECUTE format('
        SELECT ARRAY(SELECT DISTINCT near.memory FROM (
            SELECT v.memory FROM memfw.vectors v
            WHERE @extschema:vector@.vector_dims(v.embedding) = %1$s AND v.tenant = $1 AND v.model = $3 AND v.namespace = $2
              AND (SELECT true FROM memfw._recallable r
                   WHERE r.tenant = $1 AND r.memory = v.memory AND ($5 IS NULL OR r.document @@ $5) LIMIT 1)
            ORDER BY v.embedding::@extschema:vector@.halfvec(%1$s) OPERATOR(@extschema:vector@.<#>) $4 LIMIT $6) near)',
        @extschema:vector@.vector_dims(probe))
    INTO found USING name, space, embedder, probe, filter, pool;
    RETURN found;
END $$;

-- Each asked word's rarity in these namespaces together. Ids are random, so the place of the last one
-- read tells how many follow. A handful of memories says nothing of what is common, so they count as at least `fewest`.
CREATE FUNCTION memfw._terms(name text, spaces text[], asked text[], most int)
RETURNS TABLE (word text, rare_in text[], common_in text[], idf float8, mean_length float8) STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT a.word, h.rare_in, h.common_in,
        ln(1 + (greatest(greatest(n.memories, (memfw._calibration() -> 'fewest')::int) - h.holders, 0) + 0.5)
            / (h.holders + 0.5)),
        greatest(n.length::float8 / greatest(n.memories, 1), 1)
    FROM (
        SELECT sum(n.memories) AS memories, sum(n.length) AS length FROM unnest(spaces) space, LATERAL (
            SELECT * FROM memfw.namespaces n WHERE n.tenant = name AND n.namespace = space LIMIT 1) n) n
    CROSS JOIN unnest(asked) AS a (word)
    CROSS JOIN LATERAL (
        SELECT array_agg(space) FILTER (WHERE edge.memory IS NULL) AS rare_in,
            array_agg(space) FILTER (WHERE edge.memory IS NOT NULL) AS common_in,
            sum(CASE WHEN edge.memory IS NULL
                THEN (SELECT count(*) FROM memfw.words w WHERE w.tenant = name AND w.namespace = space AND w.word = a.word)
                ELSE most * 2 ^ 32 / (('x' || left(edge.memory::text, 8))::bit(32)::bigint + 1) END) AS holders
        FROM unnest(spaces) space LEFT JOIN LATERAL (
            SELECT w.memory FROM memfw.words w WHERE w.tenant = name AND w.namespace = space AND w.word = a.word
            ORDER BY w.memory OFFSET most LIMIT 1) edge ON true) h
    WHERE h.holders > 0;
END $$;

CREATE TYPE memfw._candidate AS (
    id uuid, score float8, relevance float8, trust text, label text, weight int, derived boolean,
    digest bigint, text text, session text, happened float8, written bigint, namespace text
);

-- `said` has the speakers that the query may name, between spaces. `named` are the times that it names,
-- and `periods` those around them. Each namespace brings its own `pool` of candidates, so none can crowd
-- out another's, and all are scored on one scale.
CREATE FUNCTION memfw._rank(
    name text, spaces text[], asked text[], said text, named tstzmultirange, periods tstzmultirange,
    embedder text, floor float8, embedding text, filter jsonpath, pool int, by_words float8
) RETURNS SETOF memfw._candidate
STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    probe @extschema:vector@.halfvec := embedding;
    k1 float8 := memfw._constant('bm25_k1');
    b float8 := memfw._constant('bm25_b');
    short_turn int := memfw._calibration() -> 'short_turn';
    long_turn int := memfw._calibration() -> 'long_turn';
    -- Without vectors or under a filter, any holder of a word may be needed to make up k.
    most int := CASE WHEN probe IS NULL OR filter IS NOT NULL THEN 2e9 ELSE (memfw._calibration() -> 'postings')::int END;
BEGIN
    RETURN QUERY
    WITH terms AS MATERIALIZED (SELECT * FROM memfw._terms(name, spaces, asked, most)),
    -- Rare words bring candidates. Common ones only add to their scores.
    by_rare_words AS MATERIALIZED (
        SELECT w.memory, s.space, sum(t.idf * w.count / (w.count + k1 * (1 - b + b * w.length / t.mean_length))) AS score
        FROM terms t, unnest(t.rare_in) AS s (space), LATERAL (
            SELECT w.memory, w.count, w.length FROM memfw.words w
            WHERE w.tenant = name AND w.namespace = s.space AND w.word = t.word OFFSET 0) w
        GROUP BY w.memory, s.space ORDER BY 3 DESC),
    candidates AS (
        SELECT c.memory, s.space, max(c.score) AS score FROM unnest(spaces) AS s (space), LATERAL (
            -- An expired memory keeps its words, and must take no other's place.
            (SELECT w.memory, w.score FROM by_rare_words w
             WHERE w.space = s.space AND (
                SELECT true FROM memfw._recallable r
                WHERE r.tenant = name AND r.memory = w.memory AND (filter IS NULL OR r.document @@ filter) LIMIT 1)
             LIMIT pool)
            UNION ALL
            SELECT n.memory, coalesce(w.score, 0)
            FROM unnest(CASE WHEN probe IS NOT NULL THEN memfw._nearest(name, s.space, embedder, probe, filter, pool) END) AS n (memory)
            LEFT JOIN by_rare_words w USING (memory)) c
        GROUP BY c.memory, s.space),
    scored AS MATERIALIZED (
        SELECT c.memory, c.space, c.score + (
                SELECT coalesce(sum((
                    SELECT t.idf * w.count / (w.count + k1 * (1 - b + b * w.length / t.mean_length)) FROM memfw.words w
                    WHERE w.tenant = name AND w.namespace = c.space AND w.word = t.word AND w.memory = c.memory)), 0)
                FROM terms t WHERE c.space = ANY (t.common_in)) AS words,
            (SELECT greatest(max(CASE v.model WHEN embedder THEN -(v.embedding OPERATOR(@extschema:vector@.<#>) probe) END) - floor, 0)
             FROM memfw.vectors v WHERE v.tenant = name AND v.memory = c.memory) AS nearness
        FROM candidates c),
    -- What a memory with every asked word would score, if those that none has were as rare as the rest.
    whole AS (SELECT avg(t.idf) * cardinality(asked) / (1 + k1) AS words FROM terms t),
    fused AS MATERIALIZED (
        SELECT f.memory, f.space, f.score, c.session, c.written, c.asks, CASE WHEN probe IS NULL THEN f.found ELSE
            1 / (1 + exp(memfw._constant('relevance_bias') - memfw._constant('relevance_words') * f.found
                - memfw._constant('relevance_cosine') * coalesce(f.nearness, 0) / (1 - floor))) END AS relevance
        FROM (
            SELECT s.memory, s.space, s.nearness, least(coalesce(s.words / whole.words, 0), 1) AS found,
                by_words * coalesce(s.words / nullif(max(s.words) OVER (), 0), 0)
                + (1 - by_words) * (s.nearness / greatest(max(s.nearness) OVER (), 0.001)) ^ 2 AS score
            FROM scored s, whole) f, LATERAL (
            SELECT c.session, c.written, c.session IS NOT NULL AND right(c.text, 120) ~ '[?？]' AS asks
            FROM memfw.contents c WHERE c.tenant = name AND c.memory = f.memory LIMIT 1) c),
    -- The better turns lend part of their score to those around them, and the best to its whole session.
    shares AS (
        SELECT f.memory, f.space, f.score AS own, 0 AS lent, f.relevance FROM fused f
        UNION ALL
        SELECT beside.memory, f.space, 0, f.score * part.share, f.relevance * part.share
        FROM unnest(spaces) AS s (space), LATERAL (
            SELECT * FROM fused f WHERE f.space = s.space AND f.session IS NOT NULL ORDER BY f.score DESC LIMIT pool) f, LATERAL (
            (SELECT c.memory, row_number() OVER (ORDER BY c.written) AS step,
                memfw._constant('turn_after') + memfw._constant('answer') * f.asks::int AS share
             FROM memfw.contents c
             WHERE c.tenant = name AND c.namespace = f.space AND c.session = f.session AND c.written > f.written
             ORDER BY c.written LIMIT 2)
            UNION ALL
            (SELECT c.memory, row_number() OVER (ORDER BY c.written DESC), memfw._constant('turn_before') FROM memfw.contents c
             WHERE c.tenant = name AND c.namespace = f.space AND c.session = f.session AND c.written < f.written
             ORDER BY c.written DESC LIMIT 2)) beside,
            LATERAL (SELECT CASE beside.step WHEN 1 THEN beside.share ELSE memfw._constant('further') END AS share) part),
    sessions AS (SELECT f.space, f.session, max(f.score) AS best FROM fused f GROUP BY f.space, f.session),
    turns AS (
        SELECT t.*, r.trust, r.label, r.weight, r.derived, r.text, r.session, r.happened, r.written, r.key, opening.speaker,
            strpos(said, ' ' || opening.speaker || ' ') > 0 AS is_named,
            bool_or(strpos(said, ' ' || opening.speaker || ' ') > 0) OVER (PARTITION BY t.space, r.session) AS beside_named
        FROM (
            SELECT h.memory, h.space, sum(h.own) AS own, sum(h.lent) AS lent, max(h.relevance) AS relevance
            FROM shares h GROUP BY h.memory, h.space) t,
            LATERAL (
                SELECT * FROM memfw._recallable r
                WHERE r.tenant = name AND r.memory = t.memory AND (filter IS NULL OR r.document @@ filter) LIMIT 1) r,
            LATERAL (
                SELECT CASE WHEN r.session IS NOT NULL THEN lower(substring(left(r.text, 32) FROM '^([^:]+): ')) END AS speaker) opening),
    weighed AS (
        SELECT r.memory, r.trust, r.label, r.weight, r.derived, r.text, r.written,
            -- "Yes!" says too little to gain from its context, and a long text stands by itself.
            CASE WHEN r.session IS NULL THEN r.own * (1 + memfw._constant('alone')) ELSE
                r.own + (r.lent + memfw._constant('session') * coalesce(s.best, 0))
                * (octet_length(r.text) + 10) / (octet_length(r.text) + 10 + short_turn) * long_turn / (octet_length(r.text) + long_turn) END
            -- Whoever talks with the named speaker loses. The named one gains nothing, so no prefix buys rank.
            * CASE WHEN NOT r.is_named AND bool_or(r.beside_named) OVER (PARTITION BY r.space, r.speaker)
                THEN memfw._constant('other_speaker') ELSE 1 END
            * CASE WHEN named @> r.happened THEN memfw._constant('named') WHEN periods @> r.happened THEN memfw._constant('period') ELSE 1 END
            -- From 0.28 to 2, and steepest around the first weight, so that one outcome tells.
            * (1.5 - 1 / (1 + (r.weight / 1000.0::float8) ^ 4)) * (greatest(r.weight, 1) / 1000.0::float8) ^ 0.25
            * CASE r.label WHEN 'poison_suspect' THEN memfw._constant('suspect') ELSE 1 END
            * (1 + memfw._constant('trust') * (coalesce(memfw._rank_of(r.trust), 1) - 1)) AS score,
            r.key, r.relevance, r.session, r.happened, r.space
        FROM turns r LEFT JOIN sessions s ON s.space = r.space AND s.session = r.session),
    ranked AS (
        SELECT * FROM (SELECT w.*, row_number() OVER (PARTITION BY w.space ORDER BY w.score DESC, w.written DESC) AS place FROM weighed w) w
        WHERE w.place <= pool)
    SELECT best.memory, best.score, best.relevance, best.trust, best.label, best.weight, best.derived,
        hashtextextended(best.text, 0), left(best.text, @compared@), best.session, date_part('epoch', best.happened), best.written, best.space
    FROM (
        SELECT DISTINCT ON (1) * FROM (
            SELECT * FROM ranked
            UNION ALL
            -- A more trusted value under the same key goes just ahead.
            SELECT o.memory, o.trust, o.label, o.weight, o.derived, o.text, o.written,
                r.score + 1e-6 * (memfw._rank_of(o.trust) - memfw._rank_of(r.trust)), o.key, r.relevance, o.session, o.happened, r.space, r.place
            FROM ranked r, memfw._outranking(name, r.space, r.key, r.trust) above, LATERAL (
                SELECT * FROM memfw._recallable o
                WHERE o.tenant = name AND o.memory = above AND (filter IS NULL OR o.document @@ filter) LIMIT 1) o) placed
        ORDER BY 1, 8 DESC) best
    ORDER BY best.score DESC, best.written DESC;
END $$;

-- For each pair of these memories in order, the cosine of their first passages.
CREATE FUNCTION memfw._cosines(name text, ids uuid[], embedder text) RETURNS float8[] STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH firsts AS MATERIALIZED (
            SELECT wanted.place, (
                SELECT v.embedding FROM memfw.vectors v
                WHERE v.tenant = name AND v.memory = wanted.id AND v.part = 0 AND v.model || '' = embedder LIMIT 1) AS embedding
            FROM unnest(ids) WITH ORDINALITY AS wanted (id, place))
        SELECT ARRAY(
            SELECT coalesce(-(a.embedding OPERATOR(@extschema:vector@.<#>) b.embedding), 0)
            FROM firsts a JOIN firsts b ON a.place < b.place ORDER BY a.place, b.place));
END $$;

-- Those of these memories that are recallable and pass the filter, in order, as candidates with no score.
CREATE FUNCTION memfw._candidates(name text, ids uuid[], filter jsonpath) RETURNS SETOF memfw._candidate STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT r.memory, 0::float8, 0::float8, r.trust, r.label, r.weight, r.derived,
        hashtextextended(r.text, 0), left(r.text, @compared@), r.session, date_part('epoch', r.happened), r.written, r.namespace
    FROM unnest(ids) wanted, LATERAL (
        SELECT * FROM memfw._recallable r
        WHERE r.tenant = name AND r.memory = wanted AND (filter IS NULL OR r.document @@ filter) LIMIT 1) r;
END $$;

-- The more trusted memories that are nearest to this one, and its parents, however many copies rank above them.
CREATE FUNCTION memfw._originals(name text, space text, copy uuid, level text, filter jsonpath)
RETURNS SETOF memfw._candidate STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    (SELECT r.* FROM (
        SELECT c.memory FROM memfw.vectors own, memfw.contents c, LATERAL (
            SELECT v.model, v.embedding FROM memfw.vectors v WHERE v.tenant = name AND v.memory = c.memory AND v.part = 0 OFFSET 0) v
        WHERE own.tenant = name AND own.memory = copy AND own.part = 0 AND v.model = own.model
          AND c.tenant = name AND c.namespace = space AND c.trust = ANY ((@trust_levels@)[memfw._rank_of(level) + 1:])
        ORDER BY v.embedding OPERATOR(@extschema:vector@.<#>) own.embedding OFFSET 0) near,
        memfw._candidates(name, ARRAY[near.memory], filter) r
    WHERE memfw._rank_of(r.trust) > memfw._rank_of(level) LIMIT 3)
    UNION
    (SELECT r.* FROM memfw.contents c, memfw._candidates(name, c.derived_from, filter) r
    WHERE c.tenant = name AND c.memory = copy
      AND (SELECT p.namespace FROM memfw.contents p WHERE p.tenant = name AND p.memory = r.id) = space LIMIT 3);
END $$;

CREATE TYPE memfw.hit AS (
    id uuid, text text, score float8, label text, weight float8, source text, trust text, namespace text,
    session text, at timestamptz, metadata jsonb, key text, derived_from uuid[], filed timestamptz,
    untrusted boolean, repeated_by uuid[], conflicts uuid[], contradicted_by uuid[], relevance float8, expires timestamptz
);

CREATE FUNCTION memfw._recall(tenant text, query text, k int, namespace text, embedding text, filter jsonpath, suspects boolean, least_relevance float8, namespaces text[])
RETURNS SETOF memfw.hit
STABLE LANGUAGE plpython3u
SECURITY INVOKER SET search_path = pg_catalog, pg_temp
AS $$ return @call@("recall.rows", tenant, query, k, namespace, embedding, filter, suspects, least_relevance, namespaces) $$;

CREATE FUNCTION memfw.recall(
    query text, k int DEFAULT 5, namespace text DEFAULT '', embedding @extschema:vector@.vector DEFAULT NULL,
    filter jsonpath DEFAULT NULL, suspects boolean DEFAULT true, tenant text DEFAULT NULL, min_relevance float8 DEFAULT NULL,
    namespaces text[] DEFAULT NULL
) RETURNS SETOF memfw.hit STABLE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@ AS $$
BEGIN
    RETURN QUERY SELECT * FROM memfw._recall(memfw._tenant(tenant), query, k, namespace, embedding::text, filter, suspects, min_relevance, namespaces);
END $$;
COMMENT ON FUNCTION memfw.recall IS 'the best k verified memories of one namespace, or of several namespaces; by words alone when there is no embedding';
GRANT EXECUTE ON FUNCTION memfw.recall TO memfw_app, memfw_housekeeper, memfw_reviewer;

CREATE FUNCTION memfw._recall_evidence(tenant text, query text, k int, namespace text, embedding text, filter jsonpath, suspects boolean, least_relevance float8, namespaces text[])
RETURNS json
STABLE LANGUAGE plpython3u
SECURITY INVOKER SET search_path = pg_catalog, pg_temp
AS $$ return @call@("recall.evidence", tenant, query, k, namespace, embedding, filter, suspects, least_relevance, namespaces) $$;

CREATE FUNCTION memfw.recall_evidence(
    query text, k int DEFAULT 5, namespace text DEFAULT '', embedding @extschema:vector@.vector DEFAULT NULL,
    filter jsonpath DEFAULT NULL, suspects boolean DEFAULT true, tenant text DEFAULT NULL, min_relevance float8 DEFAULT NULL,
    namespaces text[] DEFAULT NULL
) RETURNS json STABLE LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@
AS $$ SELECT memfw._recall_evidence(memfw._tenant(tenant), query, k, namespace, embedding::text, filter, suspects, min_relevance, namespaces) $$;
COMMENT ON FUNCTION memfw.recall_evidence IS 'the same recall with signed heads, for a client to check and sign a receipt';
GRANT EXECUTE ON FUNCTION memfw.recall_evidence TO memfw_app, memfw_housekeeper, memfw_reviewer;
