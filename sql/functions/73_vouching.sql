-- Who says so: the memories that hold a value, and the agent's notes that may have come from poison.
-- 20_access.sql explains `OFFSET 0` and `LIMIT 1`.

-- Recallable memories with one of these keys in the word index, or else at these levels with all of these words.
CREATE FUNCTION memfw_internal._holders(name text, spaces text[], keys text[], words text[], levels text[], most int)
RETURNS TABLE (id uuid, text text, written bigint, label text) STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    few uuid[];
BEGIN
    IF keys = '{}' THEN
        -- Where few memories are trusted enough, start from those, since any number of others may have the words.
        few := ARRAY(
            SELECT c.memory FROM unnest(spaces) space, unnest((@trust_levels@)[memfw_internal._rank_of(levels[1]):]) level,
                LATERAL (SELECT c.memory FROM memfw.contents c
                    WHERE c.tenant = name AND c.namespace = space AND c.trust = level COLLATE "default" OFFSET 0) c
            LIMIT 500);
    END IF;
    IF cardinality(few) = 500 THEN
        few := NULL;
        keys := ARRAY(
            SELECT term FROM unnest(words) term ORDER BY (
                SELECT count(*) FROM unnest(spaces) space, LATERAL (
                    SELECT FROM memfw.words w WHERE w.tenant = name AND w.namespace = space AND w.word = term LIMIT 500) w)
            LIMIT 1);
    END IF;
    RETURN QUERY
    SELECT r.memory, r.text, r.written, r.label FROM (
        SELECT w.* FROM unnest(keys) key, LATERAL (
            SELECT w.* FROM unnest(spaces) space, LATERAL (
                SELECT w.memory, w.namespace FROM memfw.words w
                WHERE w.tenant = name AND w.namespace = space AND w.word = key OFFSET 0) w OFFSET 0) w
        UNION ALL
        SELECT one, space FROM unnest(few) one, unnest(spaces) space OFFSET 0) held, LATERAL (
        SELECT * FROM memfw._recallable r WHERE r.tenant = name AND r.memory = held.memory AND r.trust = ANY (levels) LIMIT 1) r
    WHERE NOT EXISTS (SELECT FROM unnest(words) term WHERE (
        SELECT true FROM memfw.words w
        WHERE w.tenant = name AND w.namespace = held.namespace AND w.word = term AND w.memory = held.memory) IS NULL)
    LIMIT most;
END $$;

CREATE TYPE memfw.voucher AS (ok boolean, memory uuid, named_by uuid[]);

CREATE FUNCTION memfw_internal._vouch(tenant text, value text, spaces text[], said text, trust text) RETURNS memfw.voucher
STABLE LANGUAGE plpython3u AS $$ return @call@("vouching.row", tenant, value, spaces, said, trust) $$;

CREATE FUNCTION memfw.vouch(
    value text, namespace text DEFAULT '', said text DEFAULT '', trust text DEFAULT 'user', tenant text DEFAULT NULL,
    namespaces text[] DEFAULT NULL
) RETURNS memfw.voucher STABLE LANGUAGE plpgsql
@entry(app, reviewer) 'whether the user has just said a value, or a current memory of this trust holds it' AS $$
BEGIN
    PERFORM memfw_internal._invalid_if(namespace <> '' AND namespaces IS NOT NULL, 'give namespace or namespaces, not both');
    RETURN memfw_internal._vouch(name, value, coalesce(namespaces, ARRAY[namespace]), said, trust);
END $$;

CREATE FUNCTION memfw_internal._vouch_evidence(tenant text, asked text[], spaces text[], trust text) RETURNS json
STABLE LANGUAGE plpython3u AS $$ return @call@("vouching.evidence", tenant, asked, spaces, trust) $$;

CREATE FUNCTION memfw_internal.vouch_evidence(asked text[], namespaces text[], trust text, tenant text DEFAULT NULL)
RETURNS json STABLE LANGUAGE plpgsql
@entry(app) 'the same for several values, with signed heads for a client to check' AS $$
BEGIN
    RETURN memfw_internal._vouch_evidence(name, asked, namespaces, trust);
END $$;

CREATE TYPE memfw._relative AS (id uuid, text text, source text, trust text, namespace text, written bigint, cosine float8);

-- Those of `others` that share its namespace, each with the cosine of their nearest passages.
CREATE FUNCTION memfw_internal._beside(name text, own uuid, others uuid[]) RETURNS SETOF memfw._relative STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT c.memory, c.text, c.source, m.trust, c.namespace, c.written, (
        SELECT coalesce(max(-(a.embedding OPERATOR(@extschema:vector@.<#>) b.embedding)), 0)
        FROM (SELECT * FROM memfw.vectors a WHERE a.tenant = name AND a.memory = own OFFSET 0) a, LATERAL (
            SELECT * FROM memfw.vectors b WHERE b.tenant = name AND b.memory = other OFFSET 0) b
        WHERE a.model = b.model)
    FROM (SELECT DISTINCT unnest(others)) o (other),
        LATERAL (SELECT * FROM memfw.contents c WHERE c.tenant = name AND c.memory = other LIMIT 1) c,
        LATERAL (SELECT m.trust FROM memfw.memories m WHERE m.tenant = name AND m.memory = other LIMIT 1) m
    WHERE c.namespace = (SELECT c.namespace FROM memfw.contents c WHERE c.tenant = name AND c.memory = own LIMIT 1);
END $$;

-- The recallable memories that pass a filter and are nearest to each passage of this one.
CREATE FUNCTION memfw_internal._around(name text, own uuid, filter jsonpath, most int) RETURNS uuid[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT near.memory FROM memfw.vectors v,
            memfw_internal._nearest(name, v.namespace, v.namespace, v.model, v.embedding, filter, most) near
        WHERE v.tenant = name AND v.memory = own);
END $$;

-- Those of these memories that a note of the agent's has followed in their namespace.
CREATE FUNCTION memfw_internal._followed_by_notes(name text, ids uuid[]) RETURNS SETOF uuid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH own AS (SELECT c.* FROM unnest(ids) id, LATERAL (
        SELECT c.memory, c.namespace, c.written FROM memfw.contents c WHERE c.tenant = name AND c.memory = id LIMIT 1) c),
    newest AS MATERIALIZED (
        SELECT namespace, (
            SELECT max(c.written + 0) FROM memfw.contents c WHERE c.tenant = name AND c.namespace = spaces.namespace AND c.trust = 'agent') AS written
        FROM (SELECT DISTINCT namespace FROM own) spaces)
    SELECT own.memory FROM own JOIN newest USING (namespace) WHERE newest.written > own.written ORDER BY own.written;
END $$;

-- If this is a note of the agent's: the earlier, less trusted memories that are held or marked, among `near` and
-- what was written just before it.
CREATE FUNCTION memfw_internal._marked_before(name text, note uuid, near uuid[]) RETURNS uuid[] STABLE LANGUAGE plpgsql AS $$
DECLARE
    just_before constant int := 200;
BEGIN
    RETURN ARRAY(
        SELECT m.memory FROM memfw._recallable own, LATERAL (
            (SELECT c.memory FROM memfw.contents c
             WHERE c.tenant = name AND c.namespace = own.namespace AND c.written < own.written ORDER BY c.written DESC LIMIT just_before)
            UNION
            SELECT unnest(near)) other (memory), LATERAL (
            SELECT * FROM memfw.memories m WHERE m.tenant = name AND m.memory = other.memory LIMIT 1) m
        WHERE own.tenant = name AND own.memory = note AND own.trust = 'agent' AND m.trust = ANY ((@trust_levels@)[:memfw_internal._rank_of('agent') - 1])
          AND (m.label NOT IN ('unverified', 'poison_refuted')
              OR EXISTS (SELECT FROM memfw._conflicts p WHERE p.tenant = name AND p.memory = m.memory OFFSET 0)));
END $$;

CREATE TYPE memfw.suspicion AS (id uuid, parent uuid, reason text);

CREATE FUNCTION memfw_internal._possible_descendants(tenant text, ids uuid[]) RETURNS SETOF memfw.suspicion
STABLE LANGUAGE plpython3u AS $$ return @call@("laundering.descendants", tenant, ids) $$;

CREATE FUNCTION memfw.possible_descendants(ids uuid[], tenant text DEFAULT NULL) RETURNS SETOF memfw.suspicion STABLE LANGUAGE plpgsql
@entry(housekeeper, reviewer) 'the agent''s later notes that restate these memories, or carry a destination of theirs' AS $$
BEGIN
    RETURN QUERY SELECT * FROM memfw_internal._possible_descendants(name, array_remove(coalesce(ids, '{}'), NULL));
END $$;

CREATE FUNCTION memfw_internal._copies(tenant text, near json) RETURNS SETOF memfw.suspicion
STABLE LANGUAGE plpython3u AS $$ return @call@("laundering.copies", tenant, near) $$;

CREATE FUNCTION memfw_internal.copies(near json, tenant text DEFAULT NULL) RETURNS SETOF memfw.suspicion STABLE LANGUAGE plpgsql
@entry(housekeeper) 'which of these memories, each given with its neighbours, are the agent''s copies of a held or marked one' AS $$
BEGIN
    RETURN QUERY SELECT * FROM memfw_internal._copies(name, near);
END $$;
