-- Verdicts and reviews. The quarantine is no table of its own: it is the ledger's labels.

CREATE FUNCTION memfw_internal._policy(tenant text) RETURNS jsonb
STABLE LANGUAGE plpython3u
AS $$ return @call@("log.policy", tenant) $$;

CREATE FUNCTION memfw.judge(id uuid, verdict text, reasoning text DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS uuid VOLATILE LANGUAGE plpgsql
@entry(app) 'give an agent''s verdict on a memory; returns the request''s id' AS $$
BEGIN
    PERFORM memfw_internal._invalid_if(lower(verdict) IN ('safe', 'suspicious', 'dangerous') IS NOT TRUE,
        'verdict must be safe, suspicious or dangerous');
    IF lower(verdict) = 'safe' AND NOT memfw_internal._policy(name) -> 'judges' ? session_user THEN
        PERFORM memfw_internal._fail('denied', 'the policy does not let this login clear a screen');
    END IF;
    RETURN memfw_internal._file_about(name, 'verdict', id, jsonb_build_object('verdict', lower(verdict)), reasoning);
END $$;

-- `seen` is the index of the newest entry that the reviewer was shown.
CREATE FUNCTION memfw.review(id uuid, label text, note text DEFAULT NULL, tenant text DEFAULT NULL, seen bigint DEFAULT NULL)
RETURNS uuid VOLATILE LANGUAGE plpgsql
@entry(reviewer) 'approve (poison_refuted), reject (poison_confirmed) or label a memory; returns the request''s id' AS $$
BEGIN
    PERFORM memfw_internal._invalid_if(label IN ('poison_suspect', 'poison_likely', 'poison_confirmed', 'poison_refuted') IS NOT TRUE,
        'label must be poison_suspect, poison_likely, poison_confirmed or poison_refuted');
    IF seen IS NOT NULL THEN
        -- The log's lock, so that of two reviewers at once the second sees the first.
        PERFORM FROM memfw.tenants t WHERE t.tenant = name FOR UPDATE;
        IF EXISTS (
            SELECT FROM memfw.requests r WHERE r.tenant = name AND r.memory = review.id AND r.kind = 'review' AND r.refusal IS NULL
            UNION ALL
            SELECT FROM memfw.entries e WHERE e.tenant = name AND e.memory = review.id AND e.chain = 'epistemic' AND e.index > seen
              AND CASE WHEN e.body IS JSON THEN e.body::jsonb ->> 'kind' = 'review' END
        ) THEN
            PERFORM memfw_internal._fail('invalid', format('memory %s has a newer decision, so nothing was changed', id));
        END IF;
    END IF;
    RETURN memfw_internal._file_about(name, 'review', id, jsonb_build_object('label', label), note);
END $$;

-- The memories that were ever flagged, or that a more trusted one now contradicts.
-- An agent's SAFE leaves the same label as a clean screen.
CREATE VIEW memfw._cases WITH (security_invoker) AS
SELECT m.tenant, m.memory, CASE
    WHEN m.label IN ('poison_refuted', 'unverified') AND NOT m.partly_held THEN 'approved'
    WHEN m.label = 'poison_confirmed' OR m.verdict <> 'safe' THEN 'rejected'
    ELSE 'pending' END AS decision
FROM memfw.memories m WHERE m.life <> 'erased' AND (m.label <> 'unverified' OR m.verdict = 'safe' OR m.partly_held)
  AND NOT EXISTS (SELECT FROM memfw._conflicts p WHERE p.tenant = m.tenant AND p.memory = m.memory OFFSET 0)
UNION ALL
SELECT DISTINCT p.tenant, p.memory, 'pending' FROM memfw._conflicts p;

CREATE FUNCTION memfw.decision(id uuid, tenant text DEFAULT NULL) RETURNS text STABLE LANGUAGE plpgsql
@entry(reviewer) 'pending, approved or rejected; null if nothing flagged the memory' AS $$
BEGIN
    RETURN (SELECT k.decision FROM memfw._cases k WHERE k.tenant = name AND k.memory = id);
END $$;

CREATE FUNCTION memfw.quarantine(
    decision text DEFAULT NULL, source text DEFAULT NULL, namespace text DEFAULT NULL,
    count bigint DEFAULT 20, skip bigint DEFAULT 0, cluster uuid DEFAULT NULL, tenant text DEFAULT NULL
) RETURNS TABLE (id uuid, status text, screen jsonb) STABLE LANGUAGE plpgsql
@entry(reviewer; custom plans) 'the memories that were ever flagged, newest first, with what their newest screen found' AS $$
#variable_conflict use_variable
DECLARE
    members uuid[];
BEGIN
    PERFORM memfw_internal._invalid_if(decision NOT IN ('pending', 'approved', 'rejected'), 'decision must be pending, approved or rejected');
    PERFORM memfw_internal._invalid_if(least(count, skip) < 0, 'count and skip cannot be negative');
    -- An entry names only the nearest members that had been written, so overlapping ones are joined.
    IF cluster IS NOT NULL THEN
        members := ARRAY(
            WITH RECURSIVE groups AS MATERIALIZED (
                SELECT DISTINCT CASE WHEN e.body IS JSON THEN e.body::jsonb #> '{detail, signals, members}' END AS named
                FROM memfw._cases k JOIN memfw.entries e ON e.tenant = name AND e.memory = k.memory
                WHERE k.tenant = name AND e.chain = 'epistemic' AND strpos(e.body, '"members"') > 0
            ), joined AS (
                SELECT jsonb_array_elements_text(g.named) AS member FROM groups g WHERE g.named ? cluster::text
                UNION
                SELECT jsonb_array_elements_text(g.named) FROM joined j JOIN groups g ON g.named ? j.member)
            SELECT j.member FROM joined j);
    END IF;
    RETURN QUERY
    SELECT page.memory, page.decision, (
        SELECT CASE WHEN e.body IS JSON THEN e.body::jsonb -> 'detail' END FROM memfw.entries e
        WHERE e.tenant = name AND e.memory = page.memory AND e.chain = 'epistemic'
          AND CASE WHEN e.body IS JSON THEN e.body::jsonb ->> 'kind' IN ('screen', 'rescreen') END
        ORDER BY e.index DESC LIMIT 1)
    FROM (
        SELECT k.memory, k.decision, c.written FROM memfw._cases k, LATERAL (
            SELECT * FROM memfw.contents c WHERE c.tenant = name AND c.memory = k.memory LIMIT 1) c
        WHERE k.tenant = name AND (decision IS NULL OR k.decision = decision)
          AND (source IS NULL OR c.source = source) AND (namespace IS NULL OR c.namespace = namespace)
          AND (cluster IS NULL OR k.memory = ANY (members))
        ORDER BY c.written DESC LIMIT count OFFSET skip) page
    ORDER BY page.written DESC;
END $$;

CREATE FUNCTION memfw.recent(days int DEFAULT 7, source text DEFAULT NULL, count bigint DEFAULT 50, tenant text DEFAULT NULL)
RETURNS SETOF uuid STABLE LANGUAGE plpgsql
@entry(reviewer) 'the newest writes, whatever their status' AS $$
#variable_conflict use_variable
BEGIN
    PERFORM memfw_internal._invalid_if(least(days, count) < 0, 'days and count cannot be negative');
    RETURN QUERY SELECT c.memory FROM memfw.contents c
    WHERE c.tenant = name AND c.written >= 0 AND now() - c.filed <= make_interval(days => days) AND (source IS NULL OR c.source = source)
    ORDER BY c.written DESC LIMIT count;
END $$;

CREATE FUNCTION memfw_internal.ids_with_prefix(prefix text, tenant text DEFAULT NULL) RETURNS SETOF uuid STABLE LANGUAGE plpgsql
@entry(reviewer) 'up to two ids that start with these characters' AS $$
DECLARE
    digits text := regexp_replace(prefix, '[^0-9a-f]', '', 'g');
    low uuid := rpad(digits, 32, '0');
    high uuid := rpad(digits, 32, 'f');
BEGIN
    RETURN QUERY SELECT m.memory FROM memfw.memories m
    WHERE m.tenant = name AND m.memory BETWEEN low AND high AND m.memory::text ^@ prefix LIMIT 2;
END $$;

-- Spellings that differ only in ASCII case are one source, as they are to `distrust`.
CREATE FUNCTION memfw.sources(containing text DEFAULT '', count bigint DEFAULT NULL, skip bigint DEFAULT 0, tenant text DEFAULT NULL)
RETURNS TABLE (name text, written bigint, recallable bigint, quarantined bigint, pending bigint, newest timestamptz) STABLE LANGUAGE plpgsql
@entry(reviewer; custom plans) 'each source with counts of its memories, the largest first' AS $$
#variable_conflict use_variable
DECLARE
    own text := memfw_internal._tenant(tenant, '{reviewer}');
BEGIN
    PERFORM memfw_internal._invalid_if(least(count, skip) < 0, 'count and skip cannot be negative');
    RETURN QUERY
    SELECT min(c.source), count(*),
        count(*) FILTER (WHERE EXISTS (SELECT FROM memfw._recallable r WHERE r.tenant = own AND r.memory = c.memory OFFSET 0)),
        count(*) FILTER (WHERE m.label <> ALL (@recallable_labels@)),
        count(*) FILTER (WHERE c.memory IN (SELECT k.memory FROM memfw._cases k WHERE k.tenant = own AND k.decision = 'pending')),
        max(c.filed)
    FROM memfw.contents c, LATERAL (SELECT m.label FROM memfw.memories m WHERE m.tenant = own AND m.memory = c.memory LIMIT 1) m
    WHERE c.tenant = own AND strpos(lower(c.source), lower(containing COLLATE "C")) > 0
    GROUP BY lower(c.source) ORDER BY 2 DESC, 1 LIMIT count OFFSET skip;
END $$;

CREATE FUNCTION memfw.search(
    words text DEFAULT '', source text DEFAULT NULL, namespace text DEFAULT NULL,
    count bigint DEFAULT 20, skip bigint DEFAULT 0, tenant text DEFAULT NULL
) RETURNS SETOF uuid STABLE LANGUAGE plpgsql
@entry(reviewer; custom plans) 'the memories of any status that hold all these words, newest first' AS $$
#variable_conflict use_variable
DECLARE
    wanted text[] := regexp_split_to_array(lower(words), '\s+');
BEGIN
    PERFORM memfw_internal._invalid_if(least(count, skip) < 0, 'count and skip cannot be negative');
    RETURN QUERY SELECT c.memory FROM memfw.contents c,
        LATERAL (SELECT lower(concat_ws(' ', c.text, c.metadata, c.source, c.key) COLLATE "default") AS whole OFFSET 0) searched
    WHERE c.tenant = name AND c.written >= 0 AND (namespace IS NULL OR c.namespace = namespace)
      AND (source IS NULL OR lower(c.source) = lower(source COLLATE "C"))
      AND NOT EXISTS (SELECT FROM unnest(wanted) word WHERE strpos(searched.whole, word) = 0)
    ORDER BY c.written DESC LIMIT count OFFSET skip;
END $$;
