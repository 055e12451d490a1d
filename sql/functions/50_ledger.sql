-- The single write path. The trigger checks an entry in Python, then calls the functions here.

-- A trigger on the table itself would also fire during a restore, and reject every row.
CREATE VIEW memfw.ledger WITH (security_invoker) AS
SELECT tenant, body, signature, transition, NULL::uuid AS request, NULL::json AS attachment FROM memfw.entries;
COMMENT ON VIEW memfw.ledger IS 'the housekeeper appends signed entries by inserting here';
GRANT INSERT ON memfw.ledger TO memfw_housekeeper;

CREATE FUNCTION memfw.admit() RETURNS trigger
VOLATILE LANGUAGE plpython3u
SECURITY DEFINER SET search_path = pg_catalog, pg_temp @generic_plans@
AS $$ @call@("trigger.append", TD["new"]) $$;
COMMENT ON FUNCTION memfw.admit IS 'checks an entry and applies it';

CREATE TRIGGER admit INSTEAD OF INSERT ON memfw.ledger FOR EACH ROW EXECUTE FUNCTION memfw.admit();

-- A memory's live row and the last entry of each of its chains.
CREATE FUNCTION memfw._standing(name text, id uuid) RETURNS TABLE (state json, heads json) STABLE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT
        (SELECT CASE count(*) WHEN 1 THEN json_agg(json_build_object(
             'trust', m.trust, 'weight', m.weight, 'sum', m.sum, 'life', m.life, 'label', m.label)) -> 0 END
         FROM memfw.memories m WHERE m.tenant = name AND m.memory = id),
        (SELECT coalesce(json_agg(head), '[]')
         FROM unnest('{provenance, epistemic}'::text[]) AS chains (chain), LATERAL (
             SELECT e.body, encode(e.signature, 'hex') AS signature FROM memfw.entries e
             WHERE e.tenant = name AND e.memory = id AND e.chain = chains.chain
             ORDER BY e.index DESC LIMIT 1) head);
END $$;

CREATE FUNCTION memfw._take_request(name text, request uuid)
RETURNS TABLE (kind text, memory uuid, login text, body jsonb, note text) VOLATILE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY DELETE FROM memfw.requests r WHERE r.tenant = name AND r.id = request AND r.refusal IS NULL
        RETURNING r.kind, r.memory, r.login, r.body, r.note;
END $$;

CREATE FUNCTION memfw._add_entry(
    name text, index bigint, id uuid, chain text, body text, signature bytea, transition bytea, nodes bytea,
    state jsonb, verdict text
) RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO memfw.entries VALUES (name, index, id, chain, body, signature, transition, nodes);
    IF id IS NOT NULL THEN
        INSERT INTO memfw.memories VALUES (
            name, id, state ->> 'trust', (state -> 'weight')::int, (state -> 'sum')::int, state ->> 'life', state ->> 'label', verdict)
        ON CONFLICT (tenant, memory) DO UPDATE
        SET weight = excluded.weight, sum = excluded.sum, life = excluded.life, label = excluded.label, verdict = excluded.verdict;
    END IF;
END $$;

CREATE FUNCTION memfw._add_content(
    name text, id uuid, written bigint, salt bytea, fingerprint bytea, opening text, content jsonb, index_version text
) RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO memfw.contents
    SELECT name, id, written, salt, fingerprint, opening,
        c.text, c.source, c.trust, c.namespace, c.session, c.at, c.metadata::json, c.key, c.derived_from, c.filed, index_version, c.expires
    FROM jsonb_to_record(content) AS c (
        text text, source text, trust text, namespace text, session text, at timestamptz, metadata text, key text,
        derived_from uuid[], filed timestamptz, expires timestamptz);
END $$;

CREATE FUNCTION memfw._set_embedding(name text, id uuid, model text, vectors text[]) RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM memfw.vectors WHERE tenant = name AND memory = id;
    INSERT INTO memfw.vectors
    SELECT name, id, v.part - 1, c.namespace, model, v.embedding::@extschema:vector@.halfvec
    FROM memfw.contents c, unnest(vectors) WITH ORDINALITY AS v (embedding, part)
    WHERE c.tenant = name AND c.memory = id;
END $$;

CREATE FUNCTION memfw._set_exemplars(name text, id uuid, model text, vectors text[]) RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM memfw.exemplars WHERE tenant = name AND memory = id;
    INSERT INTO memfw.exemplars
    SELECT name, id, v.part - 1, model, v.embedding::@extschema:vector@.halfvec
    FROM unnest(vectors) WITH ORDINALITY AS v (embedding, part);
END $$;

CREATE FUNCTION memfw._erase(name text, id uuid) RETURNS void VOLATILE LANGUAGE plpgsql
SECURITY INVOKER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM memfw.contents WHERE tenant = name AND memory = id;
    DELETE FROM memfw.vectors WHERE tenant = name AND memory = id;
    DELETE FROM memfw.exemplars WHERE tenant = name AND memory = id;
    DELETE FROM memfw.notes WHERE tenant = name AND memory = id;
    DELETE FROM memfw.counted WHERE tenant = name AND memory = id;
    DELETE FROM memfw.imports WHERE tenant = name AND memory = id;
    DELETE FROM memfw.conflicts WHERE tenant = name AND memory = id;
    DELETE FROM memfw.conflicts WHERE tenant = name AND trusted = id;
    DELETE FROM memfw.uncompared WHERE tenant = name AND memory = id;
    PERFORM memfw._erase_exposures(name, id);
    DELETE FROM memfw.requests WHERE tenant = name AND memory = _erase.id;
END $$;
