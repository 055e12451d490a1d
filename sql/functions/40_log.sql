-- The Merkle log: its tip, the tenant chain, proofs and checkpoints.

CREATE VIEW memfw._tips WITH (security_invoker) AS
SELECT t.tenant, encode(t.root_key, 'hex') AS root_key,
    coalesce((SELECT e.index + 1 FROM memfw.entries e WHERE e.tenant = t.tenant ORDER BY e.index DESC LIMIT 1), 0) AS size,
    (SELECT sha256('\x00'::bytea || convert_to(e.body, 'UTF8')) FROM memfw.entries e
     WHERE e.tenant = t.tenant AND e.memory IS NULL ORDER BY e.index DESC LIMIT 1) AS last_order,
    (SELECT c.note FROM memfw.checkpoints c WHERE c.tenant = t.tenant LIMIT 1) AS checkpoint,
    pg_is_in_recovery() AS standby,
    EXISTS (SELECT FROM memfw.requests r WHERE r.tenant = t.tenant AND r.refusal IS NULL AND r.number > 0) AS waiting
FROM memfw.tenants t;

CREATE FUNCTION memfw._replan() RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$ BEGIN DISCARD PLANS; END $$;

CREATE FUNCTION memfw._orders(name text) RETURNS TABLE (body text, signature text) STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT e.body, encode(e.signature, 'hex') FROM memfw.entries e
    WHERE e.tenant = name AND e.memory IS NULL ORDER BY e.index;
END $$;

CREATE FUNCTION memfw.orders(tenant text DEFAULT NULL)
RETURNS TABLE (body text, signature text) STABLE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@ AS $$
BEGIN
    RETURN QUERY SELECT * FROM memfw._orders(memfw._tenant(tenant));
END $$;
COMMENT ON FUNCTION memfw.orders IS 'the signed entries of the tenant chain: keys and policy';
GRANT EXECUTE ON FUNCTION memfw.orders TO memfw_app, memfw_housekeeper, memfw_reviewer, memfw_eraser;

CREATE FUNCTION memfw._log(tenant text) RETURNS json
STABLE LANGUAGE plpython3u
SECURITY INVOKER SET search_path = pg_catalog, pg_temp
AS $$ return @call@("log.describe", tenant) $$;

CREATE FUNCTION memfw.log(tenant text DEFAULT NULL) RETURNS json STABLE LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@
AS $$ SELECT memfw._log(memfw._tenant(tenant)) $$;
COMMENT ON FUNCTION memfw.log IS 'the log''s size, root and newest checkpoint';
GRANT EXECUTE ON FUNCTION memfw.log TO memfw_app, memfw_housekeeper, memfw_reviewer, memfw_eraser;

CREATE FUNCTION memfw._inclusion_proof(tenant text, index bigint, size bigint) RETURNS bytea[]
STABLE STRICT LANGUAGE plpython3u
SECURITY INVOKER SET search_path = pg_catalog, pg_temp
AS $$ return @call@("log.inclusion_proof", tenant, index, size) $$;

CREATE FUNCTION memfw.inclusion_proof(index bigint, size bigint, tenant text DEFAULT NULL) RETURNS bytea[] STABLE LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@
AS $$ SELECT memfw._inclusion_proof(memfw._tenant(tenant), index, size) $$;
COMMENT ON FUNCTION memfw.inclusion_proof IS 'the RFC 6962 proof that an entry is in the log of this size';
GRANT EXECUTE ON FUNCTION memfw.inclusion_proof TO memfw_app, memfw_housekeeper, memfw_reviewer;

CREATE FUNCTION memfw._consistency_proof(tenant text, old_size bigint, size bigint) RETURNS bytea[]
STABLE STRICT LANGUAGE plpython3u
SECURITY INVOKER SET search_path = pg_catalog, pg_temp
AS $$ return @call@("log.consistency_proof", tenant, old_size, size) $$;

CREATE FUNCTION memfw.consistency_proof(old_size bigint, size bigint, tenant text DEFAULT NULL) RETURNS bytea[] STABLE LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@
AS $$ SELECT memfw._consistency_proof(memfw._tenant(tenant), old_size, size) $$;
COMMENT ON FUNCTION memfw.consistency_proof IS 'the RFC 6962 proof that the log of one size extends an earlier one';
GRANT EXECUTE ON FUNCTION memfw.consistency_proof TO memfw_app, memfw_housekeeper, memfw_reviewer, memfw_eraser;

CREATE FUNCTION memfw._check_checkpoint(tenant text, note text) RETURNS boolean
STABLE LANGUAGE plpython3u
SECURITY INVOKER SET search_path = pg_catalog, pg_temp
AS $$ return @call@("log.check_checkpoint", tenant, note) $$;

CREATE FUNCTION memfw.publish(note text, tenant text DEFAULT NULL) RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@ AS $$
DECLARE
    name text := memfw._tenant(tenant, '{housekeeper}');
BEGIN
    -- The lock keeps a slower housekeeper from replacing a newer checkpoint with its own.
    PERFORM FROM memfw.checkpoints c WHERE c.tenant = name FOR UPDATE;
    IF memfw._check_checkpoint(name, note) THEN
        INSERT INTO memfw.checkpoints VALUES (name, note)
        ON CONFLICT ON CONSTRAINT checkpoints_pkey DO UPDATE SET note = excluded.note;
    END IF;
END $$;
COMMENT ON FUNCTION memfw.publish IS 'store a checkpoint, if it verifies and is the newest';
GRANT EXECUTE ON FUNCTION memfw.publish TO memfw_housekeeper;
