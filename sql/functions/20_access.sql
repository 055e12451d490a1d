-- Who is calling. It all rests on session_user, which no client can set.
--
-- sql/build.py gives each function its security clause and search path, unless its header has them.
-- A header with `@entry(roles) 'comment'` makes an entry point, which those roles may call. In PL/pgSQL,
-- unless it calls _tenant itself, it starts with `name`: the tenant, if the caller holds such a role there.
-- It runs as memfw_definer, with settings that hold for all that it calls. `@entry(roles; custom plans)`
-- plans each call afresh, and `@entry(roles; any plans)` leaves the settings out.
--   enable_seqscan, enable_bitmapscan: every query here has an index, which a plan made while the
--     table was empty would ignore.
--   plan_cache_mode, jit: planning takes longer than most of these queries run.
--   debug_print_plan: any login may turn it on, and a plan holds values that the function has read.
-- A helper has a leading underscore. It runs as its caller, and only memfw_definer may call it.
-- Helpers are in PL/pgSQL, which keeps its plans.
--
-- Three idioms steer the planner, which knows little of a tenant under row-level security:
--   `OFFSET 0` or `LIMIT 1` in a subquery keeps it a lookup for each outer row, and not a join.
--   `column + 0` and `column || ''` test a column without offering its index.

CREATE FUNCTION memfw_internal._fail(kind text, message text) RETURNS void IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING MESSAGE = message,
        ERRCODE = '{"invalid": "MF001", "not found": "MF002", "denied": "MF003", "other version": "MF006", "outdated": "MF007"}'::jsonb ->> kind;
END $$;

CREATE FUNCTION memfw_internal._invalid_if(fault boolean, message text) RETURNS void IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF fault THEN
        PERFORM memfw_internal._fail('invalid', message);
    END IF;
END $$;

CREATE FUNCTION memfw_internal._is_dba() RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT rolsuper FROM pg_roles WHERE rolname = session_user);
END $$;

CREATE FUNCTION memfw_internal._my_tenants() RETURNS text[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT tenant FROM memfw.logins WHERE login = session_user);
END $$;

-- The tenant that a call is about, provided that the caller holds one of `roles` there.
CREATE FUNCTION memfw_internal._tenant(named text, roles text[] DEFAULT '{app, housekeeper, reviewer, eraser}')
RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    served text[] := ARRAY(
        SELECT tenant FROM memfw.logins
        WHERE login = session_user AND role = ANY (roles) AND (named IS NULL OR tenant = named));
    client text := current_setting('application_name');
BEGIN
    -- A client holds a copy of the rules. Release 0.1.0 gave no version with its name.
    IF client <> 'memfw @version@' AND client ~ '^memfw( [0-9.]+)?$' THEN
        PERFORM memfw_internal._fail('other version',
            'the extension is memfw @version@, and this client is not: run `pip install .` in a clone of @version@');
    END IF;
    IF served = '{}' AND memfw_internal._is_dba() THEN
        served := ARRAY(SELECT tenant FROM memfw.tenants WHERE named IS NULL OR tenant = named);
    END IF;
    IF served = '{}' THEN
        PERFORM memfw_internal._fail('denied', format('login %s is no %s of %s', session_user,
            array_to_string(roles, ' or '), coalesce('tenant ' || quote_literal(left(named, 64)), 'any tenant')));
    ELSIF cardinality(served) > 1 THEN
        PERFORM memfw_internal._fail('invalid', 'this login serves several tenants: name one');
    END IF;
    RETURN served[1];
END $$;

CREATE FUNCTION memfw_internal._reads_quarantine(name text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(
        (SELECT role IN ('housekeeper', 'reviewer') FROM memfw.logins WHERE tenant = name AND login = session_user),
        memfw_internal._is_dba());
END $$;

CREATE FUNCTION memfw_internal._ceiling(name text) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT ceiling FROM memfw.logins WHERE tenant = name AND login = session_user), 'user');
END $$;

CREATE FUNCTION memfw_internal._rank_of(trust text) RETURNS int IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
BEGIN
    RETURN array_position(@trust_levels@, trust);
END $$;

CREATE FUNCTION memfw_internal._require_within_ceiling(name text, trust text) RETURNS void STABLE LANGUAGE plpgsql AS $$
DECLARE
    ceiling text := memfw_internal._ceiling(name);
BEGIN
    IF memfw_internal._rank_of(trust) > memfw_internal._rank_of(ceiling) THEN
        PERFORM memfw_internal._fail('denied', format('trust %s is above this login''s ceiling, %s', trust, ceiling));
    END IF;
END $$;

CREATE FUNCTION memfw.tenant(tenant text DEFAULT NULL) RETURNS text STABLE LANGUAGE sql
@entry(app, housekeeper, reviewer, eraser) 'the tenant that this login serves'
AS $$ SELECT memfw_internal._tenant(tenant) $$;

CREATE FUNCTION memfw.add_login(tenant text, login name, role text, ceiling text DEFAULT 'user')
RETURNS void VOLATILE LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO memfw.logins VALUES (memfw_internal._tenant(tenant), login, role, ceiling)
    ON CONFLICT ON CONSTRAINT logins_pkey DO UPDATE SET role = excluded.role, ceiling = excluded.ceiling;
    EXECUTE format('GRANT %I TO %I', 'memfw_' || role, login);
END $$;
COMMENT ON FUNCTION memfw.add_login IS 'let a login serve a tenant as app, housekeeper, reviewer or eraser; for DBAs';
