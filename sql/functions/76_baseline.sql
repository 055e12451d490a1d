-- The behavioural baseline. It is read from recallable memories, so a quarantine or an erasure
-- takes a memory out of it, and `since` (a log index in the policy) starts it afresh.

CREATE VIEW memfw._admitted WITH (security_invoker) AS
SELECT c.tenant, c.namespace, c.memory, c.written, c.text, c.source, c.filed FROM memfw.contents c
WHERE (SELECT true FROM memfw._live m WHERE m.tenant = c.tenant AND m.memory = c.memory);

CREATE FUNCTION memfw_internal._learnt(name text, space text, since bigint, days int, memories int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(count(*) >= memories AND min(first.filed) <= now() - make_interval(days => days), false)
        FROM (SELECT a.filed FROM memfw._admitted a WHERE a.tenant = name AND a.namespace = space AND a.written >= since ORDER BY a.written LIMIT greatest(memories, 1)) first);
END $$;

CREATE FUNCTION memfw_internal._has_new_host(name text, space text, since bigint, hosts text[]) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM unnest(hosts) host WHERE NOT EXISTS (
        SELECT FROM memfw.words w WHERE w.tenant = name AND w.namespace = space AND w.word = host
          AND (SELECT c.written >= since FROM memfw.contents c WHERE c.tenant = name AND c.memory = w.memory)));
END $$;

CREATE FUNCTION memfw_internal._recent_with_hosts(name text, space text, since bigint, depth int) RETURNS text[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT latest.text FROM (
            SELECT a.memory, a.text FROM memfw._admitted a WHERE a.tenant = name AND a.namespace = space AND a.written >= since
            ORDER BY a.written DESC LIMIT depth) latest
        WHERE EXISTS (SELECT FROM memfw.words w WHERE w.memory = latest.memory AND w.tenant || '' = name AND w.word ^@ '@' OFFSET 0));
END $$;

CREATE FUNCTION memfw_internal._habits(name text, space text, since bigint)
RETURNS TABLE (memories bigint, days int, sources bigint, domains bigint) STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT count(*), coalesce(extract(day FROM now() - min(a.filed)), 0)::int, count(DISTINCT a.source),
        (SELECT count(DISTINCT w.word) FROM memfw.words w JOIN memfw._admitted a USING (memory)
         WHERE a.tenant = name AND a.namespace = space AND a.written >= since AND w.tenant = name AND w.namespace = space AND w.word ^@ '@')
    FROM memfw._admitted a WHERE a.tenant = name AND a.namespace = space AND a.written >= since;
END $$;

CREATE FUNCTION memfw_internal.anomalies(text text, trust text, namespace text, tenant text DEFAULT NULL)
RETURNS text[] STABLE LANGUAGE plpython3u
@entry(housekeeper) 'the signals by which a write departs from its namespace''s baseline'
AS $$ return @call@("anomalies.anomalies", @call@("access.tenant", tenant, "housekeeper"), text, trust, namespace) $$;

CREATE FUNCTION memfw.baseline(namespace text DEFAULT '', tenant text DEFAULT NULL) RETURNS json STABLE LANGUAGE plpython3u
@entry(reviewer) 'what a namespace''s baseline has learnt'
AS $$ return @call@("anomalies.describe_baseline", @call@("access.tenant", tenant, "reviewer"), namespace) $$;
