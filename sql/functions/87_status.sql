-- Totals for people and for monitoring. They are counted, not verified.

CREATE FUNCTION memfw.status(tenant text DEFAULT NULL) RETURNS json STABLE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@ AS $$
DECLARE
    name text := memfw._tenant(tenant);
    policy jsonb := memfw._policy(name);
BEGIN
    RETURN json_build_object(
        'tenant', name,
        'entries', (SELECT t.size FROM memfw._tips t WHERE t.tenant = name),
        'memories', (SELECT count(*) FROM memfw.memories m WHERE m.tenant = name AND m.life <> 'erased'),
        'recallable', (SELECT count(*) FROM memfw._live m WHERE m.tenant = name)
            - (SELECT count(*) FROM memfw._sound s WHERE s.tenant = name AND s.expires <= statement_timestamp()),
        'trust', (
            SELECT json_object_agg(level, (
                SELECT count(*) FROM memfw.memories m WHERE m.tenant = name AND m.life <> 'erased' AND m.trust = level))
            FROM unnest(@trust_levels@) level),
        'quarantine', (
            SELECT json_build_object(
                'pending', count(*) FILTER (WHERE k.decision = 'pending'),
                'approved', count(*) FILTER (WHERE k.decision = 'approved'),
                'rejected', count(*) FILTER (WHERE k.decision = 'rejected'))
            FROM memfw._cases k WHERE k.tenant = name),
        'sensitivity', policy -> 'sensitivity',
        'embedder', policy #> '{embedder, model}',
        'outdated', (SELECT count(*) FROM memfw._outdated(name, policy #>> '{embedder, model}', NULL)),
        'unindexed', (SELECT count(*) FROM memfw._unindexed(name, memfw._index_version(), NULL)),
        'backlog', (
            SELECT json_build_object(
                'waiting', count(*) FILTER (WHERE r.refusal IS NULL),
                'failing', count(*) FILTER (WHERE r.refusal IS NULL AND r.failure IS NOT NULL),
                'refused', count(r.refusal),
                'oldest_seconds', coalesce(round(extract(epoch FROM
                    clock_timestamp() - min(r.filed) FILTER (WHERE r.refusal IS NULL)), 3), 0),
                'failure', (array_agg(r.failure ORDER BY r.number DESC) FILTER (WHERE r.failure IS NOT NULL))[1])
            FROM memfw.requests r WHERE r.tenant = name));
END $$;
COMMENT ON FUNCTION memfw.status IS 'the tenant''s totals and the housekeeper''s backlog';
GRANT EXECUTE ON FUNCTION memfw.status TO memfw_app, memfw_housekeeper, memfw_reviewer;
