-- What a tenant's reviewers have taught its screen. The housekeeper runs the models.

CREATE VIEW memfw._lessons WITH (security_invoker) AS
SELECT x.*, m.label, m.trust FROM memfw.exemplars x, LATERAL (
    SELECT m.label, m.trust FROM memfw.memories m WHERE m.tenant = x.tenant AND m.memory = x.memory OFFSET 0) m;

CREATE FUNCTION memfw_internal.lessons(tenant text DEFAULT NULL) RETURNS text[] STABLE LANGUAGE plpgsql
@entry(housekeeper) 'the labels for which reviewers have left exemplars' AS $$
BEGIN
    RETURN ARRAY(
        SELECT decided FROM unnest('{poison_confirmed, poison_refuted}'::text[]) decided
        WHERE (SELECT true FROM memfw._lessons l WHERE l.tenant = name AND l.label = decided LIMIT 1));
END $$;

CREATE FUNCTION memfw_internal.rejected_near(windows @extschema:vector@.halfvec[], tenant text DEFAULT NULL, OUT rejected json)
STABLE LANGUAGE plpgsql
@entry(housekeeper) 'the contents of the rejected memories that are near these windows' AS $$
BEGIN
    -- An exemplar only finds a rejected text. The housekeeper decides what in that text was hostile.
    SELECT coalesce(json_agg(memfw_internal._content(c.content)), '[]') INTO rejected FROM (
        SELECT l.memory FROM memfw._lessons l, LATERAL (
            SELECT max(-(l.embedding OPERATOR(@extschema:vector@.<#>) w)) AS cosine FROM unnest(windows) w) best
        WHERE l.tenant = name AND l.label = 'poison_confirmed' GROUP BY l.memory
        HAVING max(best.cosine) >= 0.57 ORDER BY max(best.cosine) + avg(best.cosine) DESC LIMIT 16) near, LATERAL (
        SELECT c AS content FROM memfw.contents c WHERE c.tenant = name AND c.memory = near.memory LIMIT 1) c;
END $$;

-- Each suspicious window must match one of the approved text's, and the other way round: approving
-- a note that quotes an attack must not excuse the bare attack.
CREATE FUNCTION memfw_internal.approved_at(suspicious @extschema:vector@.halfvec[], tenant text DEFAULT NULL)
RETURNS text STABLE LANGUAGE plpgsql
@entry(housekeeper) 'the lowest trust at which a reviewer approved a text with these suspicious windows' AS $$
BEGIN
    RETURN (
        WITH pairs AS (
            SELECT l.memory, l.part, l.label, l.trust, w.place, -(l.embedding OPERATOR(@extschema:vector@.<#>) w.embedding) >= 0.88 AS near
            FROM memfw._lessons l, unnest(suspicious) WITH ORDINALITY AS w (embedding, place) WHERE l.tenant = name)
        SELECT p.trust FROM pairs p
        WHERE p.label = 'poison_refuted' AND NOT EXISTS (SELECT FROM pairs r WHERE r.label = 'poison_confirmed' AND r.near)
        GROUP BY p.memory, p.trust
        HAVING count(DISTINCT p.place) FILTER (WHERE p.near) = cardinality(suspicious)
           AND count(DISTINCT p.part) FILTER (WHERE p.near) = count(DISTINCT p.part)
        ORDER BY memfw_internal._rank_of(p.trust) LIMIT 1);
END $$;
