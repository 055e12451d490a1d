"""Cases made from the catalog, so that a new table or column is tampered with too."""

import pytest

UNSETTLED = (
    "requests",
    "counted",
    "imports",
    "previews",
    "logins",
    "conflicts",
    "services",
    "uncompared",
    "exposures",
)

# What no export holds, or holds only as an order or a summary. Any other change must show in one.
DERIVED = {
    "tenants": {"tenant", "root_key"},
    "checkpoints": {"map"},
    "entries": {"index", "memory", "chain", "nodes"},
    "contents": {"written", "fingerprint", "opening", "index_version"},
    "memories": {"verdict"},
    "vectors": {"part", "namespace", "model"},
    "exemplars": {"part", "model"},
    "notes": {"memory"},
}
ALL_DERIVED = ("words", "namespaces", "map_nodes")

# For each type, a value near the stored one and a value far from it.
VALUES = {
    "text": ("{0} || 'x'", "''"),
    "bytea": ("set_byte({0}, 0, get_byte({0}, 0) # 1)", "substr({0}, 1, 3)"),
    "int4": ("{0} + 1", "-2147483648"),
    "int8": ("{0} + 1", "9223372036854775807"),
    "uuid": ("md5({0}::text)::uuid", "'00000000-0000-0000-0000-000000000000'"),
    "_uuid": ("{0} || memory", "'{{{{NULL}}}}'::uuid[]"),
    "timestamptz": ("{0} + '1 microsecond'", "'infinity'"),
    "json": ("({0}::text || ' ')::json", """'"\\u0000"'::json"""),
    "halfvec": ("{0} + {0}", "{0} - {0}"),
}

COLUMNS = """
    SELECT c.relname AS table, a.attname AS column, t.typname AS type,
        array_position(k.conkey, a.attnum) AS place_in_key
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
    WHERE c.relnamespace = 'memfw'::regnamespace AND c.relkind IN ('r', 'p') AND a.attnum > 0
        AND NOT c.relname ^@ '_' AND c.relname <> ALL (%s)
    ORDER BY c.oid, a.attnum
"""


@pytest.fixture
def columns(scene):
    return scene.run(COLUMNS, list(UNSETTLED))


def pick(scene, table, condition="true"):
    """The middle row of those that fit. Fails if the fixture has none."""
    rows = scene.run(
        f"SELECT ctid::text, to_json(t) AS row FROM memfw.{table} t"
        f" WHERE {{mine}} AND {condition} ORDER BY t.ctid"
    )
    return rows[len(rows) // 2].values()


def require_located(report, table, *rows):
    assert not report.ok
    first = report.problems[0]
    if table == "entries":
        # Of two copies of an entry, the second is the one out of place.
        assert first.index - min(row["index"] for row in rows) in (0, 1)
    elif "index" in rows[0]:
        assert {row["index"] for row in rows} & {problem.index for problem in report.problems}
    elif "memory" in rows[0]:
        assert {row["memory"] for row in rows} & {problem.memory for problem in report.problems}
    else:
        assert table.removesuffix("s") in first.detail


def each(scene, cases, check):
    """Run every case on the untouched tenant, and report all that fail."""
    assert cases
    failures = []
    for case in cases:
        try:
            with scene.undone():
                check(*case)
        except Exception as failure:
            failures.append(f"{case[:2]}: {failure!r:.400}")
    assert not failures, "\n".join(failures)


def test_the_untouched_tenant_verifies(scene):
    assert scene.verdict().ok


@pytest.mark.parametrize("change", ["near", "far", "null"])
def test_every_column(scene, columns, change):
    def check(table, column, kind):
        new = "NULL" if change == "null" else VALUES[kind][change == "far"].format(f'"{column}"')
        differs = f'"{column}" IS NOT NULL AND "{column}"::text IS DISTINCT FROM ({new})::text'
        place, row = pick(scene, table, differs)
        scene.unconstrain(table)
        scene.admin.execute(f'ALTER TABLE memfw.{table} ALTER "{column}" DROP NOT NULL')
        scene.run(f"""UPDATE memfw.{table} SET "{column}" = {new} WHERE ctid = '{place}'""")
        report = scene.verdict()
        require_located(report, table, row)
        if report.reason == "derived_mismatch":
            assert table in ALL_DERIVED or column in DERIVED[table]

    each(scene, [(c["table"], c["column"], c["type"]) for c in columns], check)


@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM {0} WHERE ctid = '{1}'", "INSERT INTO {0} SELECT * FROM {0} WHERE ctid = '{1}'"],
    ids=["removed", "repeated"],
)
def test_a_row_of_every_table(scene, columns, statement):
    def check(table):
        place, row = pick(scene, table)
        scene.unconstrain(table)
        scene.run(statement.format(f"memfw.{table}", place))
        require_located(scene.verdict(), table, row)

    each(scene, sorted({(c["table"],) for c in columns}), check)


def test_every_table_emptied(scene, columns):
    def check(table):
        scene.run(f"DELETE FROM memfw.{table} WHERE {{mine}}")
        assert not scene.verdict().ok

    each(scene, sorted({(c["table"],) for c in columns}), check)


def test_two_rows_of_every_table_change_places(scene, columns):
    def check(table, key):
        *shared, last = key
        alike = " AND ".join(f"a.{column} = b.{column}" for column in shared)
        pair = scene.run(
            f"SELECT a.ctid::text AS a, b.ctid::text AS b, to_json(a) AS x, to_json(b) AS y"
            f" FROM memfw.{table} a JOIN memfw.{table} b ON {alike} AND a.{last} < b.{last}"
            f" WHERE a.{{mine}} AND to_jsonb(a) - '{last}' <> to_jsonb(b) - '{last}' LIMIT 1"
        )[0]
        scene.unconstrain(table)
        scene.run(
            f"UPDATE memfw.{table} a SET {last} = b.{last} FROM memfw.{table} b"
            " WHERE a.ctid <> b.ctid AND ARRAY[a.ctid, b.ctid] <@ %s::tid[]",
            [pair["a"], pair["b"]],
        )
        require_located(scene.verdict(), table, pair["x"], pair["y"])

    keys = {}
    for c in sorted(columns, key=lambda c: c["place_in_key"] or 0):
        keys.setdefault(c["table"], []).extend([c["column"]] if c["place_in_key"] else [])
    # A table keyed by the tenant alone has one row.
    each(scene, [case for case in keys.items() if case[1] != ["tenant"]], check)
