-- Screening stored memories again. A reviewer asks, and only the housekeeper supplies scores.

CREATE FUNCTION memfw_internal.written_after(
    after bigint, count int, source text DEFAULT NULL, namespace text DEFAULT NULL, tenant text DEFAULT NULL
) RETURNS TABLE (id uuid, written bigint) STABLE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @custom_plans@ AS $$
#variable_conflict use_variable
DECLARE
    name text := memfw_internal._tenant(tenant, '{reviewer}');
BEGIN
    PERFORM memfw_internal._invalid_if(count < 0, 'count cannot be negative');
    RETURN QUERY SELECT c.memory, c.written FROM memfw.contents c
    WHERE c.tenant = name AND c.written > coalesce(after, -1)
      AND (source IS NULL OR c.source = source) AND (namespace IS NULL OR c.namespace = namespace)
    ORDER BY c.written LIMIT count;
END $$;
COMMENT ON FUNCTION memfw_internal.written_after IS 'the memories written after a log index, oldest first, whatever their status';
GRANT EXECUTE ON FUNCTION memfw_internal.written_after TO memfw_reviewer;

CREATE FUNCTION memfw.rescreen(id uuid, preview boolean DEFAULT false, tenant text DEFAULT NULL)
RETURNS uuid VOLATILE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@ AS $$
DECLARE
    name text := memfw_internal._tenant(tenant, '{reviewer}');
BEGIN
    PERFORM memfw_internal._invalid_if(preview IS NULL, 'preview must be true or false');
    RETURN memfw_internal._file_about(name, CASE WHEN preview THEN 'preview' ELSE 'rescreen' END, id, '{}');
END $$;
COMMENT ON FUNCTION memfw.rescreen IS 'ask to screen a memory again, or only what that would find; returns the request''s id';
GRANT EXECUTE ON FUNCTION memfw.rescreen TO memfw_reviewer;

CREATE FUNCTION memfw_internal.answer_preview(request uuid, screen jsonb, tenant text DEFAULT NULL)
RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@ AS $$
#variable_conflict use_variable
DECLARE
    name text := memfw_internal._tenant(tenant, '{housekeeper}');
BEGIN
    DELETE FROM memfw.requests r WHERE r.tenant = name AND r.id = request AND r.kind = 'preview';
    IF FOUND THEN
        INSERT INTO memfw.previews VALUES (name, request, screen);
    END IF;
END $$;
COMMENT ON FUNCTION memfw_internal.answer_preview IS 'settle a preview with the screen that would be signed';
GRANT EXECUTE ON FUNCTION memfw_internal.answer_preview TO memfw_housekeeper;

CREATE FUNCTION memfw.take_previews(requests uuid[], tenant text DEFAULT NULL)
RETURNS TABLE (request uuid, screen jsonb) VOLATILE LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@ AS $$
DECLARE
    name text := memfw_internal._tenant(tenant, '{reviewer}');
BEGIN
    RETURN QUERY DELETE FROM memfw.previews p WHERE p.tenant = name AND p.request = ANY (requests) RETURNING p.request, p.screen;
END $$;
COMMENT ON FUNCTION memfw.take_previews IS 'the new screens of those settled previews whose finding would change; each is given once';
GRANT EXECUTE ON FUNCTION memfw.take_previews TO memfw_reviewer;
