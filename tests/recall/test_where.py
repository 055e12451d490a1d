"""`where` gives what SQL's three-valued logic would, and refuses all that it does not know."""

import operator
import random
from contextlib import suppress
from datetime import datetime
from fnmatch import fnmatchcase

import pytest

import memfw
from memfw._core.arguments.validation import condition
from memfw_pl.ledger.trust import LEVELS
from tests.support import texts
from tests.texts import ORDINARY

NAMES = ["a", "ab", "B", "a.b", "it's", 'q"\\', "é", "(x)+"]
VALUES = {
    "metadata.n": [-2, 0, 9, 9.5, 10, 100],
    "metadata.inner.name": NAMES,
    "metadata['odd key']": NAMES,
    "metadata.done": [True, False],
    "session": NAMES,
    "source": NAMES,
    "trust": list(LEVELS),
    "at": [datetime(999, 1, 1), datetime(2024, 5, 1), datetime(2024, 5, 1, 0, 0, 0, 5)],
}
OPERATORS = {"=": "eq", "<>": "ne", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def literal(value):
    return "'" + str(value).replace("'", "''") + "'" if isinstance(value, str | datetime) else value


def comparison(draw):
    """Its text, and a function from a row to True, False or None."""
    field = draw.choice(list(VALUES))
    rank = LEVELS.index if field == "trust" else lambda value: value
    one, other = draw.choices(VALUES[field], k=2)
    sign, (negation, flip) = draw.choice(list(OPERATORS)), draw.choice([("", False), ("NOT", True)])
    compare, a, b = getattr(operator, OPERATORS[sign]), literal(one), literal(other)
    forms = {
        f"{field} {sign} {a}": lambda v: compare(rank(v), rank(one)),
        f"{field} {negation} IN ({a}, {b})": lambda v: (v in (one, other)) != flip,
        f"{field} {negation} BETWEEN {a} AND {b}": lambda v: (
            (rank(one) <= rank(v) <= rank(other)) != flip
        ),
    }
    total = {f"{field} IS {negation} NULL": lambda v: (v is None) != flip}
    if VALUES[field] is NAMES:
        like = draw.choice(["a%", "_", "%b", "a.b", "(x)+", "%"])
        glob = like.replace("%", "*").replace("_", "?")
        forms[f"{field} {negation} LIKE '{like}'"] = lambda v: fnmatchcase(v, glob) != flip
        forms[f"{field} ILIKE '{like}'"] = lambda v: fnmatchcase(v.lower(), glob)
    if isinstance(one, bool):
        forms[field] = bool
        total[f"{field} IS {negation} {one}"] = lambda v: (v is one) != flip
    forms[f"{a} {sign} {field}"] = lambda v: compare(rank(one), rank(v))
    text, test = draw.choice([*forms.items(), *total.items()])
    return text, lambda row: None if row[field] is None and text in forms else test(row[field])


def expression(draw, depth):
    kind = draw.choice(["AND", "OR", "NOT", ""]) if depth else ""
    if not kind:
        return comparison(draw)
    (left, first), (right, second) = (expression(draw, depth - 1) for _ in range(2))
    if kind == "NOT":
        return f"NOT ({left})", lambda row: None if first(row) is None else not first(row)
    decides = kind == "OR"

    def joined(row):
        sides = first(row), second(row)
        return decides if decides in sides else None if None in sides else not decides

    return f"({left}) {kind} ({right})", joined


def write(number, row):
    metadata = {
        "n": row["metadata.n"],
        "inner": {"name": row["metadata.inner.name"]},
        "odd key": row["metadata['odd key']"],
        "done": row["metadata.done"],
    }
    if number % 2:  # a missing name and a null are the same
        metadata = {name: value for name, value in metadata.items() if value is not None}
    plain = {name: row[name] for name in ("session", "source", "trust", "at")}
    return {"text": f"Note {number}.", "metadata": metadata, **plain}


def test_it_agrees_with_a_plain_evaluator(tenant, store):
    draw, required = random.Random(1), ("source", "trust", "at")
    table = [
        {f: draw.choice(v if f in required else [*v, None, None]) for f, v in VALUES.items()}
        for _ in range(30)
    ]
    written = store.remember_many(write(*each) for each in enumerate(table))
    stored = {m.id: row for m, row in zip(written, table, strict=True) if m.status == "stored"}
    assert len(stored) > 20
    app = tenant.sql("app")
    for turn in range(600):
        where, holds = expression(draw, depth=turn % 4)
        wanted = [id for id, row in stored.items() if holds(row)]
        page = app.execute("SELECT memfw_internal.page(filter => %s::jsonpath)", [condition(where)])
        assert page.fetchone()[0] == wanted, where
        if turn % 75 == 0:
            assert [memory.id for memory in store.list(where=where)] == wanted
            assert {hit.id for hit in store.recall("note", k=30, where=where).hits} == set(wanted)


@pytest.mark.parametrize(
    "where",
    [
        "sourse = 'a'",
        "source = 'a' OR metdata.n = 1",
        "text LIKE '%'",
        "metadata = 1",
        "source.name = 'a'",
        "source = a",
        "source = 1",
        "trust = 'root'",
        "label = 'clean'",
        "at > 'last week'",
        "source = NULL",
        "1 = 1",
        "TRUE",
        "source IN (SELECT 'a')",
        "source IN ()",
        "EXISTS (SELECT 1)",
        "lower(source) = 'a'",
        "pg_sleep(1) IS NULL",
        "metadata.n + 1 > 2",
        "metadata.n > 1e999",
        "source = 'a' -- AND trust = 'user'",
        "source = /* 'b' */ 'a'",
        "-- nothing",
        "source = 'a'; DROP TABLE memfw.entries",
        "source = 'a' UNION SELECT 1",
        "source = 'unclosed",
        "source = 'a\x00b'",
        "source = '\ud800'",
        "",
        ";",
        7,
        pytest.param("(" * 2000 + "source = 'a'" + ")" * 2000, id="deep"),
        pytest.param("NOT " * 1000 + "source = 'a'", id="negated deeply"),
        pytest.param(" OR ".join(["source = 'a'"] * 1000), id="huge"),
    ],
    ids=ascii,
)
def test_it_refuses(where):
    with pytest.raises(memfw.InvalidInput, match=r"where|trust"):
        condition(where)


def test_no_jumble_of_tokens_gives_a_foreign_error():
    draw, accepted = random.Random(2), 0
    tokens = """source metadata.n at . , ( ) [ ] { } :: -> - = < * 'a' 1 1e $1 ? @ IN IS NOT NULL
        LIKE AND BETWEEN INTERVAL CAST( AS date ARRAY CASE END var_map( date_trunc( e'a' "" """
    for _ in range(3000):
        with suppress(memfw.InvalidInput):
            start = draw.choice(["", "source = ", "metadata.n "])
            accepted += bool(
                condition(start + " ".join(draw.choices(tokens.split(), k=draw.randint(1, 5))))
            )
    assert 0 < accepted < 300


def test_lists_other_types_and_quotes_in_a_store_and_from_the_command(tenant, store):
    store.remember("Tagged.", metadata={"tags": ["red", "blue"], "n": "10"}, key="k")
    store.remember("Plain.", metadata={"tags": "green", "n": 10}, at=datetime(2024, 5, 1))
    found = {
        "metadata.tags = 'blue'": ["Tagged."],
        "metadata.tags <> 'blue'": ["Plain."],
        "metadata.n > 9": ["Plain."],
        "key = 'k' AND label = 'unverified'": ["Tagged."],
        "time = '2024-05-01T02:00+02:00'": ["Plain."],
        "at < DATE '2025-01-01'": ["Plain."],
        """source = '" || true || "' OR key = '--'""": [],
        f"source LIKE '{'%_' * 2000}'": [],
    }
    for where, wanted in found.items():
        assert texts(store.recall("note", where=where)) == wanted, where
    assert [m["text"] for m in tenant.json("list", "--where", "metadata.n = 10")] == ["Plain."]
    refused = tenant.cli("recall", "note", "--where", "sourse = 'a'")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "no field 'sourse'" in refused.stderr


def test_a_misspelt_field_is_an_error(store):
    store.remember("A note.")
    with pytest.raises(memfw.InvalidInput, match="no field 'sorce'"):
        store.recall("note", where="sorce <> 'web'")


def test_numbers_compare_as_numbers(store):
    store.remember_many({"text": ORDINARY[0], "metadata": {"seats": n}} for n in (9, 10, 100))
    found = store.recall("ferry", where="metadata.seats > 9")
    assert sorted(hit.metadata["seats"] for hit in found.hits) == [10, 100]
