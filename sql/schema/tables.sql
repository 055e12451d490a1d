-- The tables of release 0.1.0. This file is frozen: sql/upgrades has every change since.

-- Every key starts with the tenant. There are no foreign keys: the trigger keeps the rows in step,
-- the verifier checks that they are, and a restore may then load tables in any order.

-- While the planner takes a tenant to be small, any index that starts with the tenant looks as good
-- as the right one. So an index is partial on its own columns, and serves only queries that test them.

-- Kept by the DBA.

CREATE TABLE memfw.tenants (
    tenant   text COLLATE "C" PRIMARY KEY CHECK (tenant ~ '^[a-z0-9][a-z0-9_-]{0,39}$'),
    root_key bytea NOT NULL
);

CREATE TABLE memfw.logins (
    tenant  text COLLATE "C",
    login   name,
    role    text NOT NULL CHECK (role IN ('app', 'housekeeper', 'reviewer')),
    ceiling text NOT NULL CHECK (ceiling = ANY ('{external, agent, tool_unverified, tool_verified, user}'::text[])),
    PRIMARY KEY (tenant, login)
);
CREATE INDEX ON memfw.logins (login);

-- What has been asked and not yet settled. The entry that answers a request removes it.

CREATE TABLE memfw.requests (
    tenant      text COLLATE "C" NOT NULL,
    id          uuid NOT NULL,
    number      bigserial,
    kind        text NOT NULL,
    memory      uuid,
    login       text NOT NULL DEFAULT session_user,
    body        jsonb NOT NULL,
    note        text,
    fingerprint bytea,
    follows     uuid,  -- the last write under the same key that was waiting when this was filed
    slot        bytea, -- a hash of the namespace and key
    filed       timestamptz NOT NULL DEFAULT clock_timestamp(),
    attempts    int NOT NULL DEFAULT 0,
    retry_at    timestamptz,
    failure     text,
    refusal     text   -- a reason code, once the request can never settle
);
-- No primary key, which cannot be partial: this table is mostly empty when it is analysed.
CREATE UNIQUE INDEX ON memfw.requests (tenant, id) WHERE id IS NOT NULL;
CREATE INDEX ON memfw.requests (tenant, number) WHERE refusal IS NULL AND number > 0;
CREATE INDEX ON memfw.requests (tenant, memory) WHERE memory IS NOT NULL;
CREATE INDEX ON memfw.requests (tenant, number) WHERE memory IS NULL;
CREATE INDEX ON memfw.requests (tenant, retry_at) WHERE retry_at IS NOT NULL AND refusal IS NULL;
CREATE INDEX ON memfw.requests (tenant, slot, number) WHERE slot IS NOT NULL;
CREATE UNIQUE INDEX ON memfw.requests (tenant, fingerprint, follows) NULLS NOT DISTINCT
    WHERE fingerprint IS NOT NULL AND refusal IS NULL;

-- The ledger.

CREATE TABLE memfw.entries (
    tenant     text COLLATE "C",
    index      bigint,
    memory     uuid,
    chain      text COLLATE "C" NOT NULL,
    body       text NOT NULL,
    signature  bytea NOT NULL,
    transition bytea,
    nodes      bytea NOT NULL, -- the Merkle subtrees that this leaf completes
    PRIMARY KEY (tenant, index)
);
CREATE INDEX ON memfw.entries (tenant, memory, chain, index) WHERE memory IS NOT NULL;
CREATE INDEX ON memfw.entries (tenant, index) WHERE memory IS NULL;

CREATE TABLE memfw.checkpoints (
    tenant text COLLATE "C" PRIMARY KEY,
    note   text NOT NULL
);

-- Live state. It is narrow so that a reweight rewrites little.

CREATE TABLE memfw.memories (
    tenant text COLLATE "C",
    memory uuid,
    trust  text NOT NULL,
    weight int NOT NULL,
    sum    int NOT NULL,
    life   text NOT NULL,
    label  text,
    PRIMARY KEY (tenant, memory)
) WITH (fillfactor = 90);

-- What entries commit to, and erasure removes.

CREATE TABLE memfw.contents (
    tenant       text COLLATE "C",
    memory       uuid,
    written      bigint NOT NULL, -- the index of the write entry
    salt         bytea NOT NULL,
    fingerprint  bytea NOT NULL,
    opening      text COLLATE "C" NOT NULL, -- the text's first letters, where a lure would be
    text         text NOT NULL,
    source       text COLLATE "C" NOT NULL,
    trust        text NOT NULL,
    namespace    text COLLATE "C" NOT NULL,
    session      text COLLATE "C",
    at           timestamptz,
    metadata     json NOT NULL,
    key          text COLLATE "C",
    derived_from uuid[] NOT NULL,
    filed        timestamptz NOT NULL,
    PRIMARY KEY (tenant, memory)
);
CREATE INDEX ON memfw.contents (tenant, fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX ON memfw.contents (tenant, source) WHERE source IS NOT NULL;
CREATE INDEX ON memfw.contents (tenant, written) WHERE written IS NOT NULL;
CREATE INDEX ON memfw.contents (tenant) WHERE derived_from <> '{}';
CREATE INDEX ON memfw.contents (tenant, namespace, written) WHERE namespace IS NOT NULL AND written IS NOT NULL;
CREATE INDEX ON memfw.contents (tenant, namespace, opening) WHERE opening IS NOT NULL;
CREATE INDEX ON memfw.contents (tenant, namespace, trust) WHERE trust IS NOT NULL;
CREATE INDEX ON memfw.contents (tenant, namespace, session, written) WHERE session IS NOT NULL;
CREATE INDEX ON memfw.contents (tenant, namespace, key) WHERE key IS NOT NULL;

-- One row for each passage of a memory.
CREATE TABLE memfw.vectors (
    tenant    text COLLATE "C",
    memory    uuid,
    part      int,
    namespace text COLLATE "C" NOT NULL,
    model     text COLLATE "C" NOT NULL,
    embedding @extschema:vector@.halfvec NOT NULL,
    PRIMARY KEY (tenant, memory, part)
);
CREATE INDEX ON memfw.vectors (tenant, model, namespace) WHERE model IS NOT NULL;

-- A graph needs one width. Vectors of any other are searched exactly.
DO $$
DECLARE
    width int;
BEGIN
    FOREACH width IN ARRAY '{256, 384, 512, 768, 1024, 1536, 3072}'::int[] LOOP
        EXECUTE format('CREATE INDEX vectors_%1$s ON memfw.vectors
            USING hnsw ((embedding::@extschema:vector@.halfvec(%1$s)) @extschema:vector@.halfvec_ip_ops)
            WHERE @extschema:vector@.vector_dims(embedding) = %1$s', width);
        EXECUTE format('ALTER INDEX memfw.vectors_%s ALTER 1 SET STATISTICS 0', width);
    END LOOP;
END $$;

-- Windows of the texts that this tenant's reviewers decided on.
CREATE TABLE memfw.exemplars (
    tenant    text COLLATE "C",
    memory    uuid,
    part      int,
    model     text COLLATE "C" NOT NULL,
    embedding @extschema:vector@.halfvec(384) NOT NULL,
    PRIMARY KEY (tenant, memory, part)
);

CREATE TABLE memfw.notes (
    tenant text COLLATE "C",
    index  bigint,
    memory uuid,
    salt   bytea NOT NULL,
    text   text NOT NULL,
    PRIMARY KEY (tenant, index)
);
CREATE INDEX ON memfw.notes (tenant, memory);

-- What ranking reads. Only recallable memories count here, so scores say nothing of the others.

CREATE TABLE memfw.words (
    tenant    text COLLATE "C",
    namespace text COLLATE "C",
    word      text COLLATE "C",
    memory    uuid,
    count     int NOT NULL,
    length    int NOT NULL, -- of the whole memory, in words
    PRIMARY KEY (tenant, namespace, word, memory) INCLUDE (count, length)
);

CREATE TABLE memfw.namespaces (
    tenant    text COLLATE "C",
    namespace text COLLATE "C",
    memories  bigint NOT NULL,
    length    bigint NOT NULL,
    PRIMARY KEY (tenant, namespace)
);

-- The planner's statistics would keep samples of what erasure removes.
DO $$
DECLARE
    private record;
BEGIN
    FOR private IN
        SELECT a.attrelid::regclass AS relation, a.attname FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
        WHERE c.relnamespace = 'memfw'::regnamespace AND c.relkind = 'r' AND c.relname <> 'entries' AND a.attname = ANY (
            '{body, note, slot, text, source, namespace, session, at, metadata, key, salt, fingerprint, opening, embedding, word}')
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 0', private.relation, private.attname);
    END LOOP;
END $$;
