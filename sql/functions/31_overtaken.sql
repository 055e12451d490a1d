-- Whether recall would serve a later note of the namespace ahead of a memory. To write that memory again is then news.

CREATE FUNCTION memfw_internal._updates(earlier text, later text, one_talk boolean) RETURNS boolean
IMMUTABLE LANGUAGE plpython3u
AS $$ return @call@("requests.overtakes", earlier, later, one_talk) $$;

-- None for a text that is longer than a note.
CREATE FUNCTION memfw_internal._note_terms(note text) RETURNS text[] IMMUTABLE LANGUAGE plpython3u
AS $$ return @call@("requests.note_terms", note) $$;

-- `id` is recallable or waiting, or else nothing overtakes it. `content` is equal to its own.
CREATE FUNCTION memfw_internal._is_overtaken(name text, id uuid, content jsonb) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    most constant jsonb := memfw_internal._calibration();
    space text := content ->> 'namespace';
    own record;
BEGIN
    SELECT r.happened, r.weight INTO own FROM memfw._recallable r WHERE r.tenant = name AND r.memory = id AND r.label <> 'poison_suspect'
    UNION ALL
    SELECT r.filed, 1000 FROM memfw.requests r WHERE r.tenant = name AND r.id = id;
    RETURN FOUND AND EXISTS (
        SELECT FROM (
            -- Of the settled, those that share its rarer words. Nothing is indexed yet of a write that waits.
            (SELECT r.text, r.key, r.session FROM (
                SELECT shared.memory FROM unnest(memfw_internal._note_terms(content ->> 'text')) term, LATERAL (
                    SELECT w.memory, w.length, count(*) OVER () AS holders FROM (
                        SELECT w.memory, w.length FROM memfw.words w WHERE w.tenant = name AND w.namespace = space AND w.word = term
                        LIMIT (most -> 'postings')::int) w) shared
                GROUP BY shared.memory ORDER BY sum(1 / shared.holders::float8) DESC, min(shared.length)
                LIMIT (most -> 'postings')::int) near, LATERAL (
                SELECT * FROM memfw._recallable r WHERE r.tenant = name AND r.memory = near.memory LIMIT 1) r
            WHERE r.happened > own.happened AND r.happened < clock_timestamp()
              AND r.trust = content ->> 'trust' AND r.weight >= own.weight AND r.label <> 'poison_suspect'
            LIMIT (most -> 'candidates')::int)
            UNION ALL
            (SELECT r.body ->> 'text', r.body ->> 'key', r.body ->> 'session' FROM memfw.requests r
            WHERE r.tenant = name AND r.kind = 'write' AND r.refusal IS NULL AND r.number > 0 AND r.body ->> 'namespace' = space
              AND coalesce((r.body ->> 'at')::timestamptz, r.filed) > own.happened
              AND coalesce((r.body ->> 'at')::timestamptz, r.filed) < clock_timestamp()
              AND r.body ->> 'trust' = content ->> 'trust' AND own.weight <= 1000
            ORDER BY r.number DESC LIMIT (most -> 'candidates')::int)
        ) later
        -- Two keys name two facts.
        WHERE (later.key IS NULL OR content ->> 'key' IS NULL)
          AND memfw_internal._updates(content ->> 'text', later.text, (later.session = content ->> 'session') IS TRUE));
END $$;
