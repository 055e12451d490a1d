-- The order of a recall's candidates: words and vectors, fused; then the conversation around a turn; then time,
-- weight, label and trust. 20_access.sql explains `OFFSET 0` and `LIMIT 1`.
-- Sessions and keys have functions of their own, so that a recall which meets none does not start their plans.

-- These turns and those around them, scored in their sessions. `said` has the speakers that the query may name, between spaces.
CREATE FUNCTION memfw_internal._in_context(name text, matched memfw._scored[], said text, filter jsonpath, pool int)
RETURNS SETOF memfw._scored ROWS 50 STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    short_turn int := memfw_internal._calibration() -> 'short_turn';
    long_turn int := memfw_internal._calibration() -> 'long_turn';
BEGIN
    RETURN QUERY
    -- The better turns lend part of their score to those around them, and the best to its whole session.
    WITH shares AS (
        SELECT beside.memory, sum(f.score * part.share) AS lent, max(f.relevance * part.share) AS relevance
        FROM (
            SELECT f.*, right(f.text, 120) ~ '[?？]' AS asks
            FROM (SELECT f.*, row_number() OVER (PARTITION BY f.space ORDER BY f.score DESC) AS place FROM unnest(matched) f) f
            WHERE f.place <= pool OFFSET 0) f, LATERAL (
            (SELECT c.memory, row_number() OVER (ORDER BY c.written) AS step,
                memfw_internal._constant('turn_after') + memfw_internal._constant('answer') * f.asks::int AS share
             FROM memfw.contents c
             WHERE c.tenant = name AND c.namespace = f.space AND c.session = f.session AND c.written > f.written
             ORDER BY c.written LIMIT 2)
            UNION ALL
            (SELECT c.memory, row_number() OVER (ORDER BY c.written DESC), memfw_internal._constant('turn_before') FROM memfw.contents c
             WHERE c.tenant = name AND c.namespace = f.space AND c.session = f.session AND c.written < f.written
             ORDER BY c.written DESC LIMIT 2)) beside,
            LATERAL (SELECT CASE beside.step WHEN 1 THEN beside.share ELSE memfw_internal._constant('further') END AS share) part
        GROUP BY beside.memory),
    turns AS (
        SELECT t.*, opening.speaker, strpos(said, ' ' || opening.speaker || ' ') > 0 AS is_named,
            bool_or(strpos(said, ' ' || opening.speaker || ' ') > 0) OVER conversation AS beside_named, max(t.own) OVER conversation AS best
        FROM (
            SELECT f.memory, f.trust, f.label, f.weight, f.derived, f.text, f.session, f.happened, f.written, f.key, f.space,
                f.score AS own, coalesce(h.lent, 0) AS lent, greatest(f.relevance, h.relevance) AS relevance
            FROM unnest(matched) f LEFT JOIN shares h USING (memory)
            UNION ALL
            SELECT r.memory, r.trust, r.label, r.weight, r.derived, r.text, r.session, r.happened, r.written, r.key, r.namespace,
                0, h.lent, h.relevance
            FROM (SELECT * FROM shares h WHERE h.memory NOT IN (SELECT f.memory FROM unnest(matched) f) OFFSET 0) h, LATERAL (
                SELECT * FROM memfw._recallable r
                WHERE r.tenant = name AND r.memory = h.memory AND (filter IS NULL OR r.document @@ filter) LIMIT 1) r) t,
            LATERAL (
                SELECT CASE WHEN left(t.text, 32) ~ '^[^:]+: ' THEN lower(split_part(left(t.text, 32), ':', 1)) END AS speaker
                OFFSET 0) opening
        WINDOW conversation AS (PARTITION BY t.space, t.session))
    SELECT t.memory, t.trust, t.label, t.weight, t.derived, t.text, t.session, t.happened, t.written, t.key, t.space,
        -- "Yes!" says too little to gain from its context, and a long text stands by itself.
        (t.own + (t.lent + memfw_internal._constant('session') * t.best)
            * (octet_length(t.text) + 10) / (octet_length(t.text) + 10 + short_turn) * long_turn / (octet_length(t.text) + long_turn))
        -- Whoever talks with the named speaker loses. The named one gains nothing, so no prefix buys rank.
        * CASE WHEN NOT t.is_named AND bool_or(t.beside_named) OVER (PARTITION BY t.space, t.speaker)
            THEN CASE t.speaker WHEN 'assistant' THEN memfw_internal._constant('assistant') ELSE memfw_internal._constant('other_speaker') END
            ELSE 1 END,
        t.relevance
    FROM turns t;
END $$;

-- The more trusted values under these memories' keys, each scored to go just ahead.
CREATE FUNCTION memfw_internal._ahead_of(name text, keyed memfw._scored[], filter jsonpath)
RETURNS SETOF memfw._scored ROWS 1 STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT o.memory, o.trust, o.label, o.weight, o.derived, o.text, o.session, o.happened, o.written, o.key, r.space,
        r.score + 1e-6 * (memfw_internal._rank_of(o.trust) - memfw_internal._rank_of(r.trust)), r.relevance
    FROM unnest(keyed) r, LATERAL (
        SELECT * FROM memfw._recallable o
        WHERE o.tenant = name AND o.namespace = r.space AND o.key = r.key AND o.memory <> r.memory
          AND (filter IS NULL OR o.document @@ filter) OFFSET 0) o
    WHERE memfw_internal._rank_of(o.trust) > memfw_internal._rank_of(r.trust);
END $$;

CREATE TYPE memfw._candidate AS (
    id uuid, score float8, relevance float8, trust text, label text, weight int, derived boolean,
    digest bigint, text text, session text, happened float8, written bigint, namespace text
);

-- Each namespace brings its own `pool` of candidates, so none can crowd out another's, and all are scored on one scale.
CREATE FUNCTION memfw_internal._rank(
    name text, spaces text[], asked text[], said text, timing memfw._asked_time,
    embedder text, floor float8, embedding text, filter jsonpath, pool int, by_words float8
) RETURNS SETOF memfw._candidate
STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    probe @extschema:vector@.halfvec := embedding;
    asks_of_user boolean := strpos(said, ' user ') > 0 AND strpos(said, ' assistant ') = 0;
    is_timed boolean := timing.today IS NOT NULL;
    -- Without vectors or under a filter, any holder of a word may be needed to make up k.
    most int := CASE WHEN probe IS NULL OR filter IS NOT NULL THEN 2e9 ELSE (memfw_internal._calibration() -> 'postings')::int END;
    terms memfw._term[] := memfw_internal._terms(name, spaces, asked, most);
    -- What a memory with every asked word would score, if those that none has were as rare as the rest.
    whole float8 := (SELECT avg(t.idf) * cardinality(asked) / (1 + memfw_internal._constant('bm25_k1')) FROM unnest(terms) t);
BEGIN
    RETURN QUERY
    WITH fused AS MATERIALIZED (
        SELECT m.memory, m.trust, m.label, m.weight, m.derived, m.text, m.session, m.happened, m.written, m.key, m.space,
            by_words * coalesce(m.words / nullif(max(m.words) OVER (), 0), 0)
                + (1 - by_words) * (m.nearness / greatest(max(m.nearness) OVER (), 0.001)) ^ 2 AS score,
            CASE WHEN probe IS NULL THEN m.found ELSE
                1 / (1 + exp(memfw_internal._constant('relevance_bias') - memfw_internal._constant('relevance_words') * m.found
                    - memfw_internal._constant('relevance_cosine') * m.nearness / (1 - floor))) END AS relevance
        FROM (
            SELECT m.*, greatest(m.cosine - floor, 0) AS nearness, least(coalesce(m.words / whole, 0), 1) AS found
            FROM unnest(spaces) AS s (space), memfw_internal._matches(name, s.space, terms, embedder, probe, filter, pool,
                CASE WHEN is_timed THEN memfw_internal._timely(name, s.space, timing, filter, pool) END) m) m),
    placed AS (
        SELECT f.memory, f.trust, f.label, f.weight, f.derived, f.text, f.session, f.happened, f.written, f.key, f.space,
            f.score * (1 + memfw_internal._constant('alone'))
                -- A chat's turns may come with no session.
                * CASE WHEN asks_of_user AND lower(left(f.text, 11)) = 'assistant: ' THEN memfw_internal._constant('assistant') ELSE 1 END AS score,
            f.relevance
        FROM fused f WHERE f.session IS NULL
        UNION ALL
        SELECT t.* FROM (SELECT array_agg(f::memfw._scored) AS turns FROM fused f WHERE f.session IS NOT NULL HAVING count(*) > 0) f,
            memfw_internal._in_context(name, f.turns, said, filter, pool) t),
    weighed AS (
        SELECT r.memory, r.trust, r.label, r.weight, r.derived, r.text, r.session, r.happened, r.written, r.key, r.space, r.score
            -- From 0.28 to 2, and steepest around the first weight, so that one outcome tells.
            * (1.5 - 1 / (1 + (r.weight / 1000.0::float8) ^ 4)) * (greatest(r.weight, 1) / 1000.0::float8) ^ 0.25
            * CASE r.label WHEN 'poison_suspect' THEN memfw_internal._constant('suspect') ELSE 1 END
            * (1 + memfw_internal._constant('trust') * (coalesce(array_position(@trust_levels@, r.trust), 1) - 1)) AS score,
            r.relevance
        FROM (
            SELECT * FROM placed WHERE NOT is_timed
            UNION ALL
            SELECT t.* FROM (SELECT array_agg(p::memfw._scored) AS found FROM placed p WHERE is_timed HAVING count(*) > 0) p,
                memfw_internal._in_time(name, spaces, p.found, timing, pool) t) r),
    ranked AS MATERIALIZED (
        SELECT w.memory, w.trust, w.label, w.weight, w.derived, w.text, w.session, w.happened, w.written, w.key, w.space, w.score, w.relevance
        FROM (SELECT w.*, row_number() OVER (PARTITION BY w.space ORDER BY w.score DESC, w.written DESC) AS place FROM weighed w) w
        WHERE w.place <= pool)
    SELECT best.memory, best.score, best.relevance, best.trust, best.label, best.weight, best.derived,
        hashtextextended(best.text, 0), left(best.text, @compared@), best.session, date_part('epoch', best.happened), best.written, best.space
    FROM (
        SELECT DISTINCT ON (final.memory) * FROM (
            SELECT * FROM ranked
            UNION ALL
            SELECT o.* FROM (SELECT array_agg(r::memfw._scored) AS keyed FROM ranked r WHERE r.key IS NOT NULL HAVING count(*) > 0) r,
                memfw_internal._ahead_of(name, r.keyed, filter) o) final
        ORDER BY final.memory, final.score DESC) best
    ORDER BY best.score DESC, best.written DESC;
END $$;
