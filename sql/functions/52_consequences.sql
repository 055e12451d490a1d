-- The memories that some entries may have consequences for. Python has the rule that says which are due.
-- 20_access.sql explains `OFFSET 0` and `LIMIT 1`.

-- Both copies, so that it takes two altered rows to hide a memory.
CREATE VIEW memfw._origins WITH (security_invoker) AS
SELECT tenant, memory, source, namespace, key, derived_from, line FROM memfw.contents UNION ALL SELECT * FROM memfw.origins;

CREATE FUNCTION memfw_internal._of_source(name text, given text, prefix boolean) RETURNS SETOF uuid STABLE STRICT LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT DISTINCT o.memory FROM memfw._origins o WHERE o.tenant = name
        AND CASE WHEN prefix THEN lower(o.source) ^@ lower(given COLLATE "C") ELSE lower(o.source) = lower(given COLLATE "C") END;
END $$;

-- These, and all that derives from them.
CREATE FUNCTION memfw_internal._lineage(name text, roots uuid[]) RETURNS SETOF uuid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE edges AS MATERIALIZED (
        SELECT unnest(o.derived_from) AS parent, o.memory FROM memfw._origins o WHERE o.tenant = name AND o.derived_from <> '{}'),
    reached AS (SELECT unnest(roots) AS memory UNION SELECT e.memory FROM reached r JOIN edges e ON e.parent = r.memory)
    SELECT r.memory FROM reached r;
END $$;

-- These, and the others under their keys or in their runs of corrections.
CREATE FUNCTION memfw_internal._in_line(name text, ids uuid[]) RETURNS SETOF uuid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH own AS (SELECT o.* FROM unnest(ids) id, LATERAL (SELECT * FROM memfw._origins o WHERE o.tenant = name AND o.memory = id OFFSET 0) o)
    SELECT o.memory FROM (SELECT DISTINCT namespace, key FROM own WHERE key IS NOT NULL) slot, LATERAL (
        SELECT o.memory FROM memfw._origins o WHERE o.tenant = name AND o.namespace = slot.namespace AND o.key = slot.key OFFSET 0) o
    UNION
    SELECT o.memory FROM (SELECT DISTINCT coalesce(line, memory) AS id FROM own) first, LATERAL (
        SELECT first.id UNION ALL SELECT o.memory FROM memfw._origins o WHERE o.tenant = name AND o.line = first.id OFFSET 0) o (memory);
END $$;

-- `scope` is a consequences.Scope. A memory that takes a place in a line concerns only the current ones there.
CREATE FUNCTION memfw_internal._affected(name text, scope jsonb) RETURNS uuid[] STABLE LANGUAGE plpgsql AS $$
DECLARE
    fresh uuid[] := ARRAY(
        SELECT jsonb_array_elements_text(scope -> 'relabelled')::uuid
        UNION ALL
        SELECT memfw_internal._of_source(name, s.source, s.prefix) FROM jsonb_to_recordset(scope -> 'sources') AS s (source text, prefix boolean));
    reached uuid[] := '{}';
    parents uuid[] := '{}';
BEGIN
    IF (scope -> 'everything')::boolean THEN
        RETURN ARRAY(SELECT DISTINCT e.memory FROM memfw.entries e WHERE e.tenant = name AND e.memory IS NOT NULL);
    ELSIF fresh <> '{}' THEN
        fresh := ARRAY(SELECT memfw_internal._lineage(name, fresh));
        parents := ARRAY(
            SELECT unnest(o.derived_from) FROM unnest(fresh) id, LATERAL (
                SELECT * FROM memfw._origins o WHERE o.tenant = name AND o.memory = id OFFSET 0) o);
    END IF;
    WHILE fresh <> '{}' LOOP
        reached := reached || fresh;
        fresh := ARRAY(SELECT memfw_internal._in_line(name, fresh) EXCEPT SELECT unnest(reached));
    END LOOP;
    RETURN ARRAY(
        SELECT unnest(reached || parents)
        UNION
        SELECT id FROM memfw_internal._in_line(name, ARRAY(SELECT jsonb_array_elements_text(scope -> 'placed')::uuid)) id
        WHERE (SELECT e.body LIKE '%"life":"retired"%' FROM memfw.entries e
               WHERE e.tenant = name AND e.memory = id AND e.chain = 'provenance' ORDER BY e.index DESC LIMIT 1) IS NOT TRUE);
END $$;

CREATE FUNCTION memfw_internal.affected(scope jsonb, tenant text DEFAULT NULL) RETURNS uuid[] STABLE LANGUAGE sql
@entry(housekeeper, reviewer) 'the memories that the rule of consequences must see, after some entries'
AS $$ SELECT memfw_internal._affected(memfw_internal._tenant(tenant, '{housekeeper, reviewer}'), scope) $$;

-- Each memory's record, with all its entries and the second copy of its origin. Nothing here is checked.
CREATE FUNCTION memfw_internal._standings(name text, ids uuid[]) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(r.record::jsonb || jsonb_build_object(
            'origin', (SELECT o FROM memfw.origins o WHERE o.tenant = name AND o.memory = own.id LIMIT 1),
            'entries', ARRAY(
                SELECT jsonb_build_object('body', e.body, 'signature', encode(e.signature, 'hex')) FROM memfw.entries e
                WHERE e.tenant = name AND e.memory = own.id ORDER BY e.index + 0))), '[]')
        FROM memfw_internal._records(name, ids) r, CAST(r.record ->> 'id' AS uuid) own (id));
END $$;

CREATE FUNCTION memfw_internal.standings(ids uuid[], tenant text DEFAULT NULL) RETURNS json STABLE LANGUAGE sql
@entry(housekeeper, reviewer) 'what the rule of consequences needs of these memories, for a client to check' AS $$
    SELECT json_build_object('log', memfw.log(name, ids), 'records', memfw_internal._standings(name, ids))
    FROM memfw_internal._tenant(tenant, '{housekeeper, reviewer}') name
$$;

CREATE FUNCTION memfw_internal._any_unfree(name text, ids uuid[]) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM unnest(ids) id WHERE (
        SELECT m.label = ANY (@recallable_labels@) FROM memfw.memories m WHERE m.tenant = name AND m.memory = id LIMIT 1) IS NOT TRUE);
END $$;

-- A row lives only within the transaction whose entries it is about, which cannot commit without this check.
CREATE UNLOGGED TABLE memfw._unchecked (name text NOT NULL, scope jsonb NOT NULL);
CREATE INDEX ON memfw._unchecked (name);

CREATE FUNCTION memfw_internal._require_met() RETURNS trigger VOLATILE LANGUAGE plpython3u
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@
AS $$ @call@("consequences.require_met", TD["new"]["name"]) $$;
CREATE CONSTRAINT TRIGGER require_met AFTER INSERT ON memfw._unchecked DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION memfw_internal._require_met();
