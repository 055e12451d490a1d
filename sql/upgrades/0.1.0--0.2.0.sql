-- A dump from an earlier release loads into these tables: drop no column, and give a new one a default.

-- The version of the code that derived a memory's words and columns. memfw.rebuild brings it up to date.
ALTER TABLE memfw.contents ADD index_version text COLLATE "C" NOT NULL DEFAULT '0/0.0.0';
CREATE INDEX ON memfw.contents (tenant, index_version) WHERE index_version IS NOT NULL;

-- A memory's words are removed by its id, whichever tokeniser found them.
CREATE INDEX ON memfw.words (memory);

-- A judge's verdict, unless a reviewer has overruled it.
ALTER TABLE memfw.memories ADD verdict text;
-- The quarantine's decisions read it, and must not wait for a rebuild. A mangled entry gives none.
UPDATE memfw.memories m SET verdict = head.state ->> 'verdict'
FROM (
    SELECT DISTINCT ON (tenant, memory) tenant, memory,
        CASE WHEN pg_input_is_valid(body, 'jsonb') THEN body::jsonb -> 'state' END AS state
    FROM memfw.entries WHERE chain = 'epistemic' ORDER BY tenant, memory, index DESC) head
WHERE (m.tenant, m.memory) = (head.tenant, head.memory) AND m.life <> 'erased'
  AND head.state ->> 'verdict' IS NOT NULL AND head.state ->> 'review' IS NULL;
DROP INDEX IF EXISTS memfw.entries_cleared, memfw.entries_condemned, memfw.entries_classified;

-- Its unique indexes are partial, and a published table with no replica identity allows no delete.
ALTER TABLE memfw.requests REPLICA IDENTITY FULL;

-- The housekeeper services of a tenant. Unsigned: it is for monitoring alone.
CREATE TABLE memfw.services (
    tenant   text COLLATE "C",
    listener int, -- the backend that waits for notifications, or 0 for a service that polls
    seen     timestamptz NOT NULL,
    PRIMARY KEY (tenant, listener)
);

-- The outcomes that were filed with a token. A request's id is a hash of its memory and token.
CREATE TABLE memfw.counted (
    tenant  text COLLATE "C",
    memory  uuid,
    request uuid,
    PRIMARY KEY (tenant, memory, request)
);
ALTER TABLE memfw.counted ALTER request SET STATISTICS 0;

-- Which memories are also in a file, so that erasure can say so. Unsigned: it decides nothing.
CREATE TABLE memfw.imports (
    tenant text COLLATE "C",
    memory uuid,
    PRIMARY KEY (tenant, memory)
);

-- The housekeeper's answers to previews, until their reviewer takes them. Unsigned: they decide nothing.
CREATE TABLE memfw.previews (
    tenant  text COLLATE "C",
    request uuid,
    screen  jsonb NOT NULL,
    PRIMARY KEY (tenant, request)
);

-- Memories that disagree with a more trusted one. Unsigned: like the word index, they mark and reorder hits.
CREATE TABLE memfw.conflicts (
    tenant  text COLLATE "C",
    memory  uuid,
    trusted uuid,
    PRIMARY KEY (tenant, memory, trusted)
);
CREATE INDEX ON memfw.conflicts (trusted, tenant);

-- The memories that the housekeeper has yet to compare with those of other trust levels.
CREATE TABLE memfw.uncompared (
    tenant text COLLATE "C",
    memory uuid,
    due    timestamptz NOT NULL,
    PRIMARY KEY (tenant, memory)
);
CREATE INDEX ON memfw.uncompared (tenant, due) WHERE due IS NOT NULL;
CREATE INDEX ON memfw.contents (tenant, namespace) WHERE derived_from <> '{}';

-- Part of the signed content. No entry marks the moment, so each read compares it with the clock.
ALTER TABLE memfw.contents ADD expires timestamptz DEFAULT NULL;
ALTER TABLE memfw.contents ALTER expires SET STATISTICS 0;
CREATE INDEX ON memfw.contents (tenant, expires) WHERE expires IS NOT NULL;

-- An eraser's login files the orders of a key that may only erase.
ALTER TABLE memfw.logins DROP CONSTRAINT logins_role_check,
    ADD CONSTRAINT logins_role_check CHECK (role IN ('app', 'housekeeper', 'reviewer', 'eraser'));

-- A row for each memory that a recall returned, as the caller reported it. Unsigned: it decides nothing.
CREATE TABLE memfw.exposures (
    tenant text COLLATE "C",
    memory uuid,
    id     uuid DEFAULT gen_random_uuid(),
    time   timestamptz NOT NULL,
    login  text NOT NULL DEFAULT session_user,
    trace  text,
    PRIMARY KEY (tenant, memory, id)
);
CREATE INDEX ON memfw.exposures (tenant, time) WHERE time IS NOT NULL;
ALTER TABLE memfw.exposures ALTER trace SET STATISTICS 0;

-- The head map at the checkpoint: its root, the tenant chain's head and their signature. Null until a housekeeper has run.
ALTER TABLE memfw.checkpoints ADD map bytea DEFAULT NULL;

-- Its nodes that are not empty.
CREATE TABLE memfw.map_nodes (
    tenant text COLLATE "C",
    prefix text COLLATE "C",
    node   bytea NOT NULL,
    PRIMARY KEY (tenant, prefix)
) WITH (fillfactor = 80);

-- A request that is no part of a bulk may overtake one, unless it shares a memory, a key or a session with it.
ALTER TABLE memfw.requests
    ADD bulk boolean NOT NULL DEFAULT false,
    ADD filed_in xid8 DEFAULT pg_current_xact_id(),
    ADD talk bytea DEFAULT NULL; -- a hash of the namespace and session
ALTER TABLE memfw.requests ALTER talk SET STATISTICS 0;
CREATE INDEX ON memfw.requests (tenant) WHERE bulk AND refusal IS NULL;
CREATE INDEX ON memfw.requests (tenant, number) WHERE NOT bulk AND refusal IS NULL;
CREATE INDEX ON memfw.requests (tenant, talk, number) WHERE talk IS NOT NULL;
