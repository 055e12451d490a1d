-- What the server must have, and the roles. Every install and every upgrade starts here.

SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
    IF current_setting('server_encoding') <> 'UTF8' THEN
        RAISE 'memfw needs a UTF8 database, not %', current_setting('server_encoding');
    END IF;
    IF (SELECT string_to_array(extversion, '.')::int[] < '{0,8}' FROM pg_extension WHERE extname = 'vector') THEN
        RAISE 'memfw needs pgvector 0.8 or later' USING HINT = 'ALTER EXTENSION vector UPDATE';
    END IF;
    -- Whoever owns the schema could replace the functions in it.
    IF NOT (SELECT rolsuper FROM pg_namespace JOIN pg_roles ON pg_roles.oid = nspowner WHERE nspname = 'memfw') THEN
        RAISE 'schema memfw must belong to a superuser';
    END IF;
END $$;

-- Roles belong to the cluster, so another database may have made them. memfw_definer owns the
-- functions: it is no superuser, so row-level security binds them too.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{memfw_definer, memfw_app, memfw_housekeeper, memfw_reviewer, memfw_eraser}'::text[] LOOP
        IF to_regrole(name) IS NULL THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN', name);
        END IF;
    END LOOP;
    -- Whoever can become memfw_definer can write every table, and the others pass their rights on.
    FOR name IN
        SELECT r.rolname FROM pg_roles r
        WHERE r.rolname IN ('memfw_definer', 'memfw_app', 'memfw_housekeeper', 'memfw_reviewer', 'memfw_eraser') AND (
            r.rolcanlogin OR r.rolsuper OR r.rolbypassrls OR r.rolcreaterole OR r.rolreplication OR EXISTS (
                SELECT FROM pg_auth_members m WHERE m.member = r.oid OR (m.roleid = r.oid AND r.rolname = 'memfw_definer')))
    LOOP
        RAISE 'role % exists with powers that memfw does not give it', name USING ERRCODE = 'MF005',
            HINT = 'It must have no LOGIN or other attribute and belong to no role, and memfw_definer must have no member.';
    END LOOP;
END $$;
