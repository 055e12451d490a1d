-- What a question's time adds to its ranking. A question that has none calls nothing here.
-- The word index holds each memory's local time as `~said~TRUST~TIME`, and each day that it names as `~names~TRUST~DAY`.

CREATE TYPE memfw._scored AS (
    memory uuid, trust text, label text, weight int, derived boolean, text text, session text, happened timestamptz,
    written bigint, key text, space text, score float8, relevance float8
);

-- `named` are the days that the question names, and `near` those when they may have been told of. `pull` is how far
-- it asks for nothing but its time, from 0 to 1, and null if its time may bring nothing that it does not match.
CREATE TYPE memfw._asked_time AS (named datemultirange, near datemultirange, latest boolean, pull float8, today date);

-- The latest recallable memories under these days: `most` of each trust level, so that none crowds out another's.
CREATE FUNCTION memfw_internal._dated(name text, space text, kind text, days datemultirange, filter jsonpath, most int)
RETURNS uuid[] STABLE LANGUAGE plpgsql AS $$
DECLARE
    reach int := memfw_internal._calibration() -> 'postings';
BEGIN
    RETURN ARRAY(
        SELECT d.memory FROM unnest(@trust_levels@) level, format('~%s~%s~', kind, level) prefix, LATERAL (
            SELECT w.memory FROM (
                SELECT w.memory FROM (SELECT * FROM unnest(days) period ORDER BY period DESC OFFSET 0) p, LATERAL (
                    SELECT w.memory FROM memfw.words w
                    WHERE w.tenant = name AND w.namespace = space
                      AND w.word >= prefix || to_char(lower(p.period)::timestamp, 'YYYY-MM-DD')
                      AND w.word < prefix || to_char(upper(p.period)::timestamp, 'YYYY-MM-DD')
                    ORDER BY w.word DESC LIMIT reach) w
                LIMIT reach) w, LATERAL (
                SELECT FROM memfw._recallable r
                WHERE r.tenant = name AND r.memory = w.memory AND (filter IS NULL OR r.document @@ filter) LIMIT 1) r
            LIMIT most) d);
END $$;

-- The memories that are candidates for their time alone.
CREATE FUNCTION memfw_internal._timely(name text, space text, asked memfw._asked_time, filter jsonpath, pool int)
RETURNS uuid[] STABLE LANGUAGE plpgsql AS $$
DECLARE
    days datemultirange := CASE WHEN isempty(asked.named) THEN datemultirange(daterange('0001-01-01', current_date + 3)) ELSE asked.named END;
    said uuid[] := memfw_internal._dated(name, space, 'said', days, filter, pool);
BEGIN
    RETURN CASE said WHEN '{}' THEN memfw_internal._dated(name, space, 'said', asked.near, filter, pool) ELSE said END
        || memfw_internal._dated(name, space, 'names', asked.named, filter, pool);
END $$;

-- These candidates, scored for their time. One that an outsider has dated ahead gains nothing.
CREATE FUNCTION memfw_internal._in_time(name text, spaces text[], matched memfw._scored[], asked memfw._asked_time, pool int)
RETURNS SETOF memfw._scored ROWS 50 STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    naming uuid[] := ARRAY(SELECT unnest(memfw_internal._dated(name, space, 'names', asked.named, NULL, 4 * pool)) FROM unnest(spaces) space);
    relevant float8 := (SELECT max(m.relevance) FROM unnest(matched) m);
    -- The less any memory has to do with the question, the more its time is all that there is to go by.
    unmatched float8 := 1 - relevant / memfw_internal._constant('answered');
    best float8 := coalesce(nullif((SELECT max(m.score) FROM unnest(matched) m), 0), 1);
    lift float8 := best * memfw_internal._constant('by_time') * CASE WHEN asked.pull IS NULL THEN 0 ELSE greatest(asked.pull, unmatched) END;
    enough float8 := memfw_internal._constant('contender');
BEGIN
    RETURN QUERY
    WITH dated AS (
        SELECT m.*, t.is_outsider, t.is_due,
            (t.is_due OR NOT t.is_outsider) AND (asked.named @> t.day OR m.memory = ANY (naming)) AS is_named,
            (t.is_due OR NOT t.is_outsider) AND asked.near @> t.day AS is_near
        FROM unnest(matched) m, LATERAL (
            SELECT (m.happened AT TIME ZONE 'UTC' + make_interval(mins => coalesce(c.utc_offset, 0)))::date AS day,
                m.trust = ANY (@third_party@) AS is_outsider,
                m.happened < statement_timestamp() + interval '1 minute' AS is_due  -- clocks differ a little
            FROM memfw.contents c WHERE c.tenant = name AND c.memory = m.memory LIMIT 1) t),
    lifted AS (
        SELECT d.*, CASE
            WHEN isempty(asked.named) THEN
                -- The newest of all, unless several match.
                d.is_due::int / (row_number() OVER (ORDER BY d.is_due DESC, d.is_outsider, d.happened DESC, d.written DESC)
                    * greatest(count(*) FILTER (WHERE d.score >= enough * best AND d.relevance >= 0.5) OVER (), 1))::float8
            WHEN d.is_named THEN CASE WHEN d.is_outsider AND bool_or(d.is_named AND NOT d.is_outsider) OVER () THEN 0.5 ELSE 1 END
            ELSE (d.is_near AND upper(asked.named) <= asked.today AND NOT bool_or(d.is_named) OVER ())::int END AS share
        FROM dated d),
    scored AS (
        SELECT l.*, (l.score + lift * l.share)
            * CASE WHEN l.is_named THEN memfw_internal._constant('named') WHEN l.is_near THEN memfw_internal._constant('period') ELSE 1 END AS timed
        FROM lifted l)
    SELECT s.memory, s.trust, s.label, s.weight, s.derived, s.text, s.session, s.happened, s.written, s.key, s.space,
        -- Of those that match well, the latest go first.
        s.timed * (1 + (asked.latest AND s.contends)::int * memfw_internal._constant('latest')
            / row_number() OVER (PARTITION BY s.contends ORDER BY s.is_outsider, s.happened DESC, s.written DESC) ^ 2),
        greatest(s.relevance, CASE WHEN asked.pull = 1 AND s.share >= 0.5 THEN 0.5 END)
    FROM (
        SELECT s.*, s.is_due AND s.timed >= enough * max(s.timed) FILTER (WHERE s.is_due) OVER ()
            -- A turn that only stands beside a match is none.
            AND (s.relevance >= enough * relevant OR lift * s.share >= enough * best) AS contends
        FROM scored s) s;
END $$;
