-- Memories that disagree with a more trusted one. The housekeeper finds the pairs, and each mark follows from them.
-- 20_access.sql explains `OFFSET 0` and `LIMIT 1`.

-- The pairs that stand: both are recallable, and no reviewer has approved `memory` since `trusted` was written.
CREATE VIEW memfw._conflicts WITH (security_invoker) AS
SELECT p.tenant, p.memory, p.trusted FROM memfw.conflicts p,
    LATERAL (SELECT * FROM memfw._recallable r WHERE r.tenant = p.tenant AND r.memory = p.memory LIMIT 1) low,
    LATERAL (SELECT * FROM memfw._recallable r WHERE r.tenant = p.tenant AND r.memory = p.trusted LIMIT 1) high
WHERE low.namespace = high.namespace AND memfw_internal._rank_of(low.trust) < memfw_internal._rank_of(high.trust)
  AND (low.label <> 'poison_refuted' OR NOT EXISTS (
      SELECT FROM memfw.entries e WHERE e.tenant = p.tenant AND e.memory = p.memory AND e.chain = 'epistemic' AND e.index > high.written
        AND CASE WHEN e.body IS JSON THEN e.body::jsonb ->> 'kind' = 'review' END OFFSET 0));

-- Those that any of these memories is in.
CREATE FUNCTION memfw_internal._conflicts_of(name text, ids uuid[]) RETURNS TABLE (memory uuid, trusted uuid) STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM memfw.conflicts p WHERE p.tenant = name) THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT DISTINCT pair.memory, pair.trusted FROM unnest(ids) id, LATERAL (
        (SELECT p.memory, p.trusted FROM memfw._conflicts p WHERE p.tenant = name AND p.memory = id OFFSET 0)
        UNION ALL
        (SELECT p.memory, p.trusted FROM memfw._conflicts p WHERE p.tenant = name AND p.trusted = id OFFSET 0)) pair
    ORDER BY 1, 2;
END $$;

CREATE FUNCTION memfw.contradicted_by(id uuid, tenant text DEFAULT NULL) RETURNS uuid[] STABLE LANGUAGE plpgsql
@entry(reviewer) 'the more trusted current memories that this one disagrees with' AS $$
BEGIN
    RETURN ARRAY(SELECT p.trusted FROM memfw._conflicts p WHERE p.tenant = name AND p.memory = id ORDER BY 1);
END $$;

-- For each passage of a memory, the nearest recallable memories at these trust levels that it is not yet paired with.
CREATE FUNCTION memfw_internal._neighbours(name text, id uuid, space text, levels text[], most int) RETURNS SETOF uuid STABLE LANGUAGE plpgsql AS $$
DECLARE
    exactly constant int := 1000;
    paired uuid[] := ARRAY(
        SELECT p.trusted FROM memfw.conflicts p WHERE p.tenant = name AND p.memory = id
        UNION ALL
        SELECT p.memory FROM memfw.conflicts p WHERE p.tenant = name AND p.trusted = id);
    -- In a store that release 0.1.0 began, a derived memory's content may claim more trust than it inherited.
    may_differ boolean := levels[1] = (@trust_levels@)[1] AND (
        SELECT CASE WHEN e.body IS JSON THEN e.body::jsonb @> '{"v": 1}' END FROM memfw.entries e WHERE e.tenant = name AND e.index = 0);
    others uuid[] := ARRAY(
        SELECT c.memory FROM (
            -- The arguments take the collation of `space`, and the index has trust in another.
            SELECT c.memory FROM memfw.contents c
            WHERE c.tenant = name AND c.namespace = space AND c.trust = ANY (levels COLLATE "default")
            UNION ALL
            SELECT c.memory FROM memfw.contents c
            WHERE may_differ AND c.tenant = name AND c.namespace = space AND c.derived_from <> '{}' AND c.trust <> ALL (levels)) c
        WHERE (SELECT m.trust = ANY (levels) FROM memfw._recallable m WHERE m.tenant = name AND m.memory = c.memory LIMIT 1)
        LIMIT exactly);
BEGIN
    IF cardinality(others) = exactly THEN
        others := ARRAY(
            SELECT DISTINCT near.memory FROM memfw.vectors own, memfw_internal._nearest(
                name, space, space, own.model, own.embedding,
                (SELECT string_agg(format('$.trust == "%s"', level), ' || ') FROM unnest(levels) level)::jsonpath,
                most + cardinality(paired)) near
            WHERE own.tenant = name AND own.memory = id);
    END IF;
    RETURN QUERY
    WITH theirs AS MATERIALIZED (
        SELECT v.memory, v.model, v.embedding FROM unnest(others) other, LATERAL (
            SELECT * FROM memfw.vectors v WHERE v.tenant = name AND v.memory = other OFFSET 0) v
        WHERE other <> ALL (paired))
    SELECT DISTINCT near.memory FROM memfw.vectors own, LATERAL (
        SELECT t.memory FROM theirs t WHERE t.model = own.model
        ORDER BY t.embedding OPERATOR(@extschema:vector@.<#>) own.embedding LIMIT most) near
    WHERE own.tenant = name AND own.memory = id;
END $$;

CREATE FUNCTION memfw_internal.to_compare(count int, neighbours int, tenant text DEFAULT NULL)
RETURNS TABLE (id uuid, text text, others json) STABLE LANGUAGE plpgsql
@entry(housekeeper) 'the newest memories that wait to be compared, each with the texts of its neighbours at other trust levels' AS $$
BEGIN
    RETURN QUERY
    SELECT waiting.memory, own.text, (
        SELECT coalesce(json_object_agg(near, (SELECT c.text FROM memfw.contents c WHERE c.tenant = name AND c.memory = near)), '{}')
        FROM (VALUES ((@trust_levels@)[:own.rank - 1]), ((@trust_levels@)[own.rank + 1:])) side (levels),
            memfw_internal._neighbours(name, waiting.memory, own.namespace, side.levels, neighbours) near
        WHERE side.levels <> '{}')
    FROM (SELECT u.memory FROM memfw.uncompared u WHERE u.tenant = name AND u.due <= now() ORDER BY u.due DESC LIMIT count) waiting
    LEFT JOIN LATERAL (
        SELECT r.text, r.namespace, memfw_internal._rank_of(r.trust) AS rank FROM memfw._recallable r
        WHERE r.tenant = name AND r.memory = waiting.memory LIMIT 1) own ON true;
END $$;

CREATE FUNCTION memfw_internal.compared(done uuid[], put_off uuid[], pairs json, tenant text DEFAULT NULL) RETURNS void VOLATILE LANGUAGE plpgsql
@entry(housekeeper) 'keep these pairs of memories that disagree, and say which memories are done and which must wait' AS $$
BEGIN
    -- The sequencer's lock, or a pair could go in just after one of its memories was erased.
    PERFORM FROM memfw.tenants t WHERE t.tenant = name FOR UPDATE;
    INSERT INTO memfw.conflicts
    SELECT name, low.memory, high.memory FROM json_array_elements(pairs) pair,
        LATERAL (VALUES (pair ->> 0, pair ->> 1), (pair ->> 1, pair ->> 0)) way (one, other),
        LATERAL (SELECT * FROM memfw._live m WHERE m.tenant = name AND m.memory = way.one::uuid LIMIT 1) low,
        LATERAL (SELECT * FROM memfw._live m WHERE m.tenant = name AND m.memory = way.other::uuid LIMIT 1) high
    WHERE memfw_internal._rank_of(low.trust) < memfw_internal._rank_of(high.trust)
    ON CONFLICT DO NOTHING;
    DELETE FROM memfw.uncompared u WHERE u.tenant = name AND u.memory = ANY (done);
    UPDATE memfw.uncompared u SET due = now() + interval '10 minutes' WHERE u.tenant = name AND u.memory = ANY (put_off);
END $$;
