# See "In a container" in docs/operations.md.
ARG BASE=debian:trixie-slim

# The `memfw` command, for the housekeeper, MCP and the owner.
FROM $BASE AS client

ENV PATH=/opt/memfw/bin:$PATH LANG=C.UTF-8 MEMFW_HOME=/var/lib/memfw HF_HOME=/var/lib/memfw/models

# A new volume takes its owner from the folder that it is mounted on.
RUN groupadd --system --gid 999 memfw \
 && useradd --system --uid 999 --gid memfw --home-dir $MEMFW_HOME memfw \
 && install -d -m 700 -o memfw -g memfw $MEMFW_HOME /mnt/app /mnt/housekeeper /mnt/superuser \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    ca-certificates python3-venv \
 && apt-get clean && rm -rf /var/lib/apt/lists/*

RUN --mount=type=bind,target=/usr/src/memfw,rw \
    python3 -m venv /opt/memfw \
 && pip install --no-cache-dir '/usr/src/memfw[mcp]' \
 && install -m 755 /usr/src/memfw/docker/first-tenant /usr/src/memfw/docker/answers /usr/local/bin
USER memfw
WORKDIR $MEMFW_HOME
CMD ["memfw", "--help"]

# PostgreSQL with the extension. It comes last, so that it is the default target.
FROM $BASE AS server

ARG PG_MAJOR=17
ENV PATH=/usr/lib/postgresql/$PG_MAJOR/bin:$PATH PGDATA=/var/lib/postgresql/data LANG=C.UTF-8

# The cluster is made at the first start, so the package must not make its own.
# The account's id is fixed, so that a volume outlives a rebuild.
RUN groupadd --system --gid 999 postgres \
 && useradd --system --uid 999 --gid postgres --home-dir /var/lib/postgresql postgres \
 && install -d -o postgres -g postgres /var/lib/postgresql \
 && install -d -m 700 -o postgres -g postgres /mnt/superuser \
 && mkdir -p /etc/postgresql-common/createcluster.d \
 && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.d/memfw.conf \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends make python3-nacl \
    postgresql-$PG_MAJOR postgresql-$PG_MAJOR-pgvector postgresql-plpython3-$PG_MAJOR \
 && apt-get clean && rm -rf /var/lib/apt/lists/*

VOLUME /var/lib/postgresql
EXPOSE 5432
# SIGTERM would wait for every client to leave, and a housekeeper never does.
STOPSIGNAL SIGINT
ENTRYPOINT ["memfw-server"]

RUN --mount=type=bind,target=/usr/src/memfw \
    make -C /usr/src/memfw install-ext \
 && install -m 755 /usr/src/memfw/docker/start /usr/local/bin/memfw-server
USER postgres
