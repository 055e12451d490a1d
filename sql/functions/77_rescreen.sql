-- Screening stored memories again. A reviewer asks, and only the housekeeper supplies scores.

CREATE FUNCTION memfw_internal.written_after(
    after bigint, count int, source text DEFAULT NULL, namespace text DEFAULT NULL, tenant text DEFAULT NULL
) RETURNS TABLE (id uuid, written bigint) STABLE LANGUAGE plpgsql
@entry(reviewer; custom plans) 'the memories written after a log index, oldest first, whatever their status' AS $$
#variable_conflict use_variable
BEGIN
    PERFORM memfw_internal._invalid_if(count < 0, 'count cannot be negative');
    RETURN QUERY SELECT c.memory, c.written FROM memfw.contents c
    WHERE c.tenant = name AND c.written > coalesce(after, -1)
      AND (source IS NULL OR c.source = source) AND (namespace IS NULL OR c.namespace = namespace)
    ORDER BY c.written LIMIT count;
END $$;

CREATE FUNCTION memfw.rescreen(id uuid, preview boolean DEFAULT false, tenant text DEFAULT NULL)
RETURNS uuid VOLATILE LANGUAGE plpgsql
@entry(reviewer) 'ask to screen a memory again, or only what that would find; returns the request''s id' AS $$
BEGIN
    PERFORM memfw_internal._invalid_if(preview IS NULL, 'preview must be true or false');
    RETURN memfw_internal._file_about(name, CASE WHEN preview THEN 'preview' ELSE 'rescreen' END, id, '{}');
END $$;

CREATE FUNCTION memfw_internal.answer_preview(request uuid, screen jsonb, tenant text DEFAULT NULL)
RETURNS void VOLATILE LANGUAGE plpgsql
@entry(housekeeper) 'settle a preview with the screen that would be signed' AS $$
#variable_conflict use_variable
BEGIN
    DELETE FROM memfw.requests r WHERE r.tenant = name AND r.id = request AND r.kind = 'preview';
    IF FOUND THEN
        INSERT INTO memfw.previews VALUES (name, request, screen);
    END IF;
END $$;

CREATE FUNCTION memfw.take_previews(requests uuid[], tenant text DEFAULT NULL)
RETURNS TABLE (request uuid, screen jsonb) VOLATILE LANGUAGE plpgsql
@entry(reviewer) 'the new screens of those settled previews whose finding would change; each is given once' AS $$
BEGIN
    RETURN QUERY DELETE FROM memfw.previews p WHERE p.tenant = name AND p.request = ANY (requests) RETURNING p.request, p.screen;
END $$;
