"""Cases made from the catalog, so that a new table or column is tampered with too."""

import pytest

from memfw import Tampered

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
    "contents": {"written", "fingerprint", "opening", "index_version", "line"},
    "memories": {"verdict", "partly_held"},
    "vectors": {"part", "namespace", "model"},
    "exemplars": {"part", "model"},
    "notes": {"memory"},
}
ALL_DERIVED = ("words", "namespaces", "map_nodes", "origins")

# For each type, a value near the stored one and a value far from it.
VALUES = {
    "text": ("{0} || 'x'", "''"),
    "bytea": ("set_byte({0}, 0, get_byte({0}, 0) # 1)", "substr({0}, 1, 3)"),
    "bool": ("NOT {0}", "NOT {0}"),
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


# Whatever `DERIVED` has and this lacks is covered by a commitment, or by the order of its rows.
MENDED = DERIVED | {"vectors": {"part", "namespace"}, "exemplars": {"part"}}
ALL_MENDED = (*ALL_DERIVED, "memories")
LOG = ("entries", "checkpoints")


def stored(scene, columns):
    """Each table's rows, in a form that can be compared."""
    rows = "SELECT ARRAY(SELECT t::text FROM memfw.{} t WHERE {{mine}} ORDER BY 1) AS rows"
    return {table: scene.run(rows.format(table)) for table in {c["table"] for c in columns}}


def require_repair(scene, columns, whole, table, mendable):
    """It leaves every table as it was before the damage, or this one as the damage left it."""
    damaged = stored(scene, columns)
    assert damaged != whole
    if mendable:
        assert scene.repair()
        assert stored(scene, columns) == whole
    elif table in LOG:
        with pytest.raises(Tampered, match="nothing was repaired"):
            scene.repair()
        assert stored(scene, columns) == damaged
    else:
        scene.repair()
        # Only the totals follow what is stored, and they would hide nothing.
        assert stored(scene, columns) | {"namespaces": 0} == damaged | {"namespaces": 0}


def test_repair_mends_every_derived_column_and_blesses_no_signed_one(scene, columns):
    whole = stored(scene, columns)
    assert (scene.repair(), stored(scene, columns)) == ([], whole)

    def check(table, column, kind):
        new = VALUES[kind][0].format(f'"{column}"')
        rows = f'SELECT ctid FROM memfw.{table} WHERE {{mine}} AND "{column}" IS NOT NULL'
        key = "index" if table == "entries" else "part" if column == "part" else "ctid"
        last = f"{rows} ORDER BY {key} DESC LIMIT 1"  # whose next number no other row has
        scene.run(f'UPDATE memfw.{table} SET "{column}" = {new} WHERE ctid = ({last})')
        mendable = table in ALL_MENDED or column in MENDED.get(table, ())
        require_repair(scene, columns, whole, table, mendable)

    each(scene, [(c["table"], c["column"], c["type"]) for c in columns], check)


def test_repair_after_a_row_of_every_table_is_lost(scene, columns):
    whole = stored(scene, columns)

    def check(table):
        place, _ = pick(scene, table)
        scene.run(f"DELETE FROM memfw.{table} WHERE ctid = '{place}'")
        require_repair(scene, columns, whole, table, table in (*ALL_MENDED, "tenants"))

    each(scene, sorted({(c["table"],) for c in columns}), check)


def test_repair_rebuilds_every_derived_table_at_once(scene, columns):
    whole = stored(scene, columns)
    for table in ALL_MENDED:
        scene.run(f"DELETE FROM memfw.{table} WHERE {{mine}}")
    scene.run("UPDATE memfw.checkpoints SET map = NULL WHERE {mine}")
    scene.run(
        "UPDATE memfw.entries SET index = -index - 3, memory = NULL, nodes = '' WHERE {mine};"
        "UPDATE memfw.entries SET index = index + 9 WHERE {mine} AND index = -3"
    )
    require_repair(scene, columns, whole, "entries", True)
