-- Which requests settle next. Cost is counted in short writes: 320 characters to screen, or 8 outcomes.

CREATE VIEW memfw._ready WITH (security_invoker) AS
SELECT r.*, CASE
    WHEN r.kind = 'outcome' THEN 0.125
    WHEN r.kind = 'write' THEN greatest(1, (length(r.body ->> 'text') + length(r.body ->> 'metadata')) / 320::float8)
    WHEN r.kind IN ('review', 'rescreen', 'preview')
        THEN greatest(1, (SELECT octet_length(c.text) FROM memfw.contents c WHERE c.tenant = r.tenant AND c.memory = r.memory) / 320::float8)
    ELSE 1 END AS cost
FROM memfw.requests r WHERE r.refusal IS NULL AND (r.retry_at IS NULL OR r.retry_at <= now());

-- The oldest requests up to the number `last`, until they cost `budget`.
CREATE FUNCTION memfw_internal._oldest(name text, budget int, last bigint) RETURNS bigint[] STABLE LANGUAGE plpgsql AS $$
DECLARE
    chosen bigint[] := '{}';
    spent float8 := 0;
    r record;
BEGIN
    FOR r IN SELECT q.number, q.cost FROM memfw._ready q WHERE q.tenant = name AND q.number > 0 AND q.number <= last
        -- One that was put off holds up its key and its memory. Erasure waits for none.
        AND NOT EXISTS (
            SELECT FROM memfw.requests w WHERE w.tenant = name AND w.retry_at > now() AND w.refusal IS NULL
              AND q.kind <> 'erase' AND w.number < q.number AND (w.slot = q.slot OR w.memory = q.memory) OFFSET 0)
        ORDER BY q.number LIMIT 8::bigint * budget
    LOOP
        spent := spent + r.cost;
        EXIT WHEN spent > budget AND chosen <> '{}';
        chosen := chosen || r.number;
    END LOOP;
    RETURN chosen;
END $$;

-- Of the cheap transactions' requests and then the `wanted`, those that follow no waiting request but each other.
CREATE FUNCTION memfw_internal._overtaking(name text, budget int, wanted bigint[], with_cheap boolean) RETURNS bigint[] STABLE LANGUAGE plpgsql AS $$
DECLARE
    cheap constant int := 16;
    most_transactions constant int := 1000;
    chosen bigint[] := '{}';
    spent float8 := 0;
    r record;
BEGIN
    FOR r IN
        -- One look at the index for each transaction, however much it filed.
        WITH RECURSIVE filings (filed_in) AS (
            SELECT '0'::xid8 WHERE with_cheap
            UNION ALL
            SELECT next.filed_in FROM filings f, LATERAL (
                SELECT w.filed_in FROM memfw.requests w WHERE w.tenant = name AND w.refusal IS NULL AND w.filed_in > f.filed_in
                ORDER BY w.filed_in LIMIT 1) next)
        SELECT q.* FROM (
            SELECT unnest(filed.numbers) FROM (SELECT * FROM filings LIMIT most_transactions) f, LATERAL (
                SELECT array_agg(first.number) AS numbers FROM (
                    SELECT q.number, q.cost FROM memfw._ready q WHERE q.tenant = name AND q.filed_in = f.filed_in
                    ORDER BY q.number LIMIT 8 * cheap + 1) first
                HAVING sum(first.cost) <= cheap) filed
            UNION ALL
            SELECT unnest(wanted)) candidate (number), LATERAL (
            SELECT * FROM memfw._ready q WHERE q.tenant = name AND q.number = candidate.number AND q.number > 0 LIMIT 1) q
    LOOP
        CONTINUE WHEN r.number = ANY (chosen) OR EXISTS (
            SELECT FROM (
                (SELECT w.number, w.refusal FROM memfw.requests w WHERE w.tenant = name AND w.slot = r.slot AND w.number < r.number OFFSET 0)
                UNION ALL
                (SELECT w.number, w.refusal FROM memfw.requests w WHERE w.tenant = name AND w.session = r.session AND w.number < r.number OFFSET 0)
                UNION ALL
                SELECT w.* FROM (VALUES (r.memory), (r.replaces) UNION ALL SELECT jsonb_array_elements_text(r.body -> 'derived_from')::uuid) about (memory), LATERAL (
                    SELECT w.number, w.refusal FROM memfw.requests w WHERE w.tenant = name AND w.memory = about.memory OFFSET 0) w
                UNION ALL
                -- What was built on a memory before its erasure could not settle after it.
                (SELECT w.number, w.refusal FROM memfw.requests w
                 WHERE r.kind = 'erase' AND w.tenant = name AND w.refusal IS NULL AND w.number > 0 AND w.number < r.number
                   AND (w.replaces = r.memory OR w.body -> 'derived_from' ? r.memory::text) OFFSET 0)) earlier
            WHERE earlier.number < r.number AND earlier.refusal IS NULL AND earlier.number <> ALL (chosen));
        spent := spent + r.cost;
        EXIT WHEN spent > budget AND chosen <> '{}';
        chosen := chosen || r.number;
    END LOOP;
    RETURN chosen;
END $$;

-- With no `wanted` this gives the oldest. Otherwise it gives what may overtake, or else the oldest that the wanted are behind.
CREATE FUNCTION memfw_internal.queue(budget int, tenant text DEFAULT NULL, wanted uuid[] DEFAULT NULL, with_cheap boolean DEFAULT true)
RETURNS TABLE (id uuid, kind text, memory uuid, login text, body jsonb, note text, cost_so_far float8, attempts int, waited float8)
STABLE LANGUAGE plpgsql
@entry(housekeeper) 'the requests that are next to settle, up to a cost' AS $$
#variable_conflict use_variable
DECLARE
    -- An order goes first and alone: it may bring the key that the rest are waiting for.
    chosen bigint[] := ARRAY(
        SELECT r.number FROM memfw._ready r WHERE r.tenant = name AND r.memory IS NULL
        -- After a rollback nothing else can settle, so the newest restore leads.
        ORDER BY CASE WHEN r.kind = 'restore' THEN -r.number ELSE r.number END LIMIT 1);
    ready bigint[] := ARRAY(
        SELECT r.number FROM unnest(wanted) w (id), LATERAL (SELECT r.number FROM memfw._ready r WHERE r.tenant = name AND r.id = w.id LIMIT 1) r
        ORDER BY 1);
    last bigint := ready[cardinality(ready)];
BEGIN
    IF chosen = '{}' AND wanted IS NULL THEN
        chosen := memfw_internal._oldest(name, budget, 9223372036854775807);
    ELSIF chosen = '{}' AND (wanted = '{}' OR ready <> '{}') THEN
        chosen := memfw_internal._overtaking(name, budget, ready, with_cheap);
        IF ready <> '{}' AND last < ALL (chosen) THEN
            chosen := memfw_internal._oldest(name, budget, last);
        END IF;
    END IF;
    RETURN QUERY
    SELECT r.id, r.kind, r.memory, r.login, r.body, r.note, sum(r.cost) OVER (ORDER BY r.number), r.attempts, date_part('epoch', now() - r.filed)
    FROM unnest(chosen) c (number), LATERAL (
        SELECT * FROM memfw._ready r WHERE r.tenant = name AND r.number = c.number AND r.number > 0 LIMIT 1) r
    ORDER BY r.number;
END $$;

-- Any order or decision may reach any memory, through its source, its parents or its key.
CREATE FUNCTION memfw_internal.needed(memories uuid[], namespaces text[], prefix boolean, keys text[], tenant text DEFAULT NULL)
RETURNS uuid[] STABLE LANGUAGE plpgsql
@entry(housekeeper) 'the waiting requests that could change a read of these memories, or of these keys in these namespaces' AS $$
DECLARE
    slots bytea[] := ARRAY(
        SELECT memfw_internal._within(c.namespace, c.key) FROM memfw.contents c WHERE c.tenant = name AND c.memory = ANY (memories)
        UNION ALL
        SELECT r.slot FROM memfw.requests r WHERE r.tenant = name AND r.id = ANY (memories));
BEGIN
    RETURN ARRAY(
        SELECT r.id FROM memfw._ready r WHERE r.tenant = name AND r.number > 0 AND (r.memory = ANY (memories) OR CASE r.kind
            WHEN 'outcome' THEN namespaces <> '{}'
            WHEN 'write' THEN r.slot = ANY (slots) OR r.replaces IS NOT NULL OR (
                CASE WHEN prefix THEN r.body ->> 'namespace' ^@ ANY (namespaces) ELSE r.body ->> 'namespace' = ANY (namespaces) END
                AND (keys IS NULL OR r.body ->> 'key' = ANY (keys)))
            ELSE true END)
        ORDER BY r.number);
END $$;
