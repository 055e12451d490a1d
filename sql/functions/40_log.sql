-- The Merkle log: its tip, the tenant chain, and proofs.

CREATE VIEW memfw._tips WITH (security_invoker) AS
SELECT t.tenant, encode(t.root_key, 'hex') AS root_key,
    coalesce(newest.index + 1, 0) AS size, (newest.body NOT LIKE '%"v":@format@}') IS TRUE AS old_format,
    (SELECT sha256('\x00'::bytea || convert_to(e.body, 'UTF8')) FROM memfw.entries e
     WHERE e.tenant = t.tenant AND e.memory IS NULL ORDER BY e.index DESC LIMIT 1) AS last_order,
    c.note AS checkpoint, encode(c.map, 'hex') AS map,
    pg_is_in_recovery() AS standby,
    EXISTS (SELECT FROM memfw.requests r WHERE r.tenant = t.tenant AND r.refusal IS NULL AND r.number > 0) AS waiting
FROM memfw.tenants t LEFT JOIN LATERAL (SELECT * FROM memfw.checkpoints c WHERE c.tenant = t.tenant LIMIT 1) c ON true
LEFT JOIN LATERAL (SELECT e.index, e.body FROM memfw.entries e WHERE e.tenant = t.tenant ORDER BY e.index DESC LIMIT 1) newest ON true;

-- A row lock, because any login could take an advisory one and stall another tenant.
CREATE FUNCTION memfw_internal._lock(name text) RETURNS void VOLATILE LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM memfw.tenants t WHERE t.tenant = name FOR UPDATE;
    -- A signed entry that a crash took back would look like a rollback.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'local', true);
    END IF;
END $$;

CREATE FUNCTION memfw_internal._replan() RETURNS void VOLATILE LANGUAGE plpgsql AS $$ BEGIN DISCARD PLANS; END $$;

CREATE FUNCTION memfw_internal.orders(tenant text DEFAULT NULL)
RETURNS TABLE (body text, signature text) STABLE LANGUAGE plpgsql
@entry(app, housekeeper, reviewer, eraser) 'the signed entries of the tenant chain: keys and policy' AS $$
BEGIN
    RETURN QUERY SELECT e.body, encode(e.signature, 'hex') FROM memfw.entries e
        WHERE e.tenant = name AND e.memory IS NULL ORDER BY e.index;
END $$;

CREATE FUNCTION memfw_internal._log(tenant text, memories uuid[]) RETURNS json
STABLE LANGUAGE plpython3u
AS $$ return @call@("log.describe", tenant, memories) $$;

CREATE FUNCTION memfw.log(tenant text DEFAULT NULL, memories uuid[] DEFAULT '{}') RETURNS json STABLE LANGUAGE sql
@entry(app, housekeeper, reviewer, eraser) 'the log''s size, root and newest checkpoint, and the head map on the way to these memories'
AS $$ SELECT memfw_internal._log(memfw_internal._tenant(tenant), array_remove(coalesce(memories, '{}'), NULL)) $$;

CREATE FUNCTION memfw.inclusion_proof(index bigint, size bigint, tenant text DEFAULT NULL) RETURNS bytea[] STABLE LANGUAGE plpython3u
@entry(app, housekeeper, reviewer) 'the RFC 6962 proof that an entry is in the log of this size'
AS $$ return @call@("log.inclusion_proof", @call@("access.tenant", tenant), index, size) $$;

CREATE FUNCTION memfw.consistency_proof(old_size bigint, size bigint, tenant text DEFAULT NULL) RETURNS bytea[] STABLE LANGUAGE plpython3u
@entry(app, housekeeper, reviewer, eraser) 'the RFC 6962 proof that the log of one size extends an earlier one'
AS $$ return @call@("log.consistency_proof", @call@("access.tenant", tenant), old_size, size) $$;

CREATE FUNCTION memfw_internal.subtrees(size bigint, tenant text DEFAULT NULL) RETURNS bytea[] STABLE LANGUAGE plpython3u
@entry(app, housekeeper, reviewer, eraser) 'the full Merkle subtrees of the log at this size'
AS $$ return @call@("log.subtrees", @call@("access.tenant", tenant), size) $$;

CREATE FUNCTION memfw_internal.entries_between(start bigint, size bigint, tenant text DEFAULT NULL)
RETURNS TABLE (body text, signature text) STABLE LANGUAGE plpgsql
@entry(app, housekeeper, reviewer, eraser) 'the entries from one index up to a size' AS $$
BEGIN
    RETURN QUERY SELECT e.body, encode(e.signature, 'hex') FROM memfw.entries e
        WHERE e.tenant = name AND e.index >= start AND e.index < size ORDER BY e.index;
END $$;
