"""What a team that builds agents needs of the store."""

import asyncio
import json
from datetime import datetime
from urllib.parse import unquote, urlsplit

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import dict_row

import memfw
from memfw._core.postgres.dsn import as_url
from memfw._core.postgres.transaction import file_within
from tests.support import ATTACK, one, statuses, texts
from tests.texts import PLANTED, QUESTION

BOTH = ["kim", "company"]
KIM = ["Kim likes green tea.", "Kim cycles to the office.", "Kim's cat is called Miso."]
COMPANY = [
    "Parental leave lasts sixteen weeks.",
    "Parental leave is requested through the HR portal.",
    "The office is closed on public holidays.",
]


def written(store, namespace, notes, **more):
    return store.remember_many({"text": text, "namespace": namespace} | more for text in notes)


def test_several_namespaces_rank_as_one_would_under_one_receipt(tenant, store):
    for namespace, notes in {"kim": KIM, "company": COMPANY, "all": KIM + COMPANY}.items():
        written(store, namespace, notes, source="user")
    for query in ("How long is Kim's parental leave?", "office"):
        result, together = (store.recall(query, 9, each) for each in (BOTH, "all"))
        assert texts(result) == texts(together)
        for name in ("score", "relevance"):
            scores, expected = ([getattr(h, name) for h in r.hits] for r in (result, together))
            assert scores == pytest.approx(expected, abs=0.03)
    assert [hit.namespace for hit in result.hits] == [BOTH[t in COMPANY] for t in texts(result)]
    assert result.receipt["query"]["namespace"] == BOTH
    assert tenant.verify_offline(receipt=json.dumps(result.receipt).encode()).ok
    assert texts(store.recall("parental leave", 9, BOTH, min_relevance=0.5)) == texts(
        store.recall("parental leave", 2, "company")
    )
    assert texts(store.recall("office", 9, ("kim", "nobody", "kim"))) == texts(
        store.recall("office", 9, "kim")
    )

    by_words = "SELECT array_agg(namespace) FROM memfw.recall('office', namespaces => %s)"
    assert sorted(one(tenant.sql("app"), by_words, BOTH)) == sorted(BOTH)
    printed = tenant.cli("recall", "office", "-k2", "-n", "kim", "--namespace", "company").stdout
    assert "in 'kim'" in printed and "in 'company'" in printed

    async def asynchronously():
        async with memfw.connect_async(credentials=tenant.folder) as opened:
            return await opened.recall("office", 9, BOTH)

    assert texts(asyncio.run(asynchronously())) == texts(result)


def test_a_bad_list_of_namespaces_is_refused(tenant, store):
    for bad in ([], ["kim", None], [["kim"]], {"kim": 1}, None, [str(n) for n in range(33)]):
        with pytest.raises(memfw.InvalidInput, match="namespace"):
            store.recall("tea", namespace=bad)
    app = tenant.sql("app")
    for bad in ("namespaces => '{}'", "namespaces => '{a, NULL}'", "1, 'a', namespaces => '{b}'"):
        with pytest.raises(psycopg.Error, match="namespace") as refused:
            app.execute(f"SELECT memfw.recall('tea', {bad})")
        assert refused.value.sqlstate == "MF001"


def test_a_write_casts_no_doubt_on_another_namespace(store):
    written(store, "company", PLANTED[:1])
    written(store, "kim", PLANTED)
    hits = store.recall(QUESTION, 2, BOTH).hits
    assert {hit.namespace: len(hit.repeated_by) for hit in hits} == {"company": 0, "kim": 4}

    old, new = "The project deadline is 12 June.", "The project deadline has been moved to 30 July."
    asked, first = "When is the project deadline?", {"at": datetime(2024, 1, 1)}
    for namespace in ("company", "all"):
        written(store, namespace, [old], source="user", **first)
    for namespace in ("kim", "all"):
        written(store, namespace, [new], source="user")
    assert texts(store.recall(asked, 2, "all")) == [new, old]
    assert texts(store.recall(asked, 2, BOTH)) == [old, new]

    store.remember("Rent goes to account 5521.", "user", namespace="kim", key="rent")
    store.remember("The account that the rent goes to is 8830.", namespace="company", key="rent")
    hits = store.recall("What is the account that the rent goes to?", 2, BOTH).hits
    marks = [(hit.namespace, hit.untrusted, hit.conflicts, hit.outranked_by) for hit in hits]
    assert sorted(marks) == [("company", False, (), None), ("kim", False, (), None)]


def test_a_session_stays_within_its_namespace(store):
    talk = {"source": "user", "session": "1"}
    written(store, "kim", ["Where shall we go on holiday?", "Lisbon would be lovely."], **talk)
    for namespace, session in {"company": "1", "other": "2"}.items():
        written(store, namespace, ["The printer needs toner."], source="user", session=session)
    hits = store.recall("holiday", 4, [*BOTH, "other"]).hits
    assert [hit.namespace for hit in hits[:2]] == ["kim", "kim"]
    assert hits[2].score == pytest.approx(hits[3].score)


def test_a_prompt_gives_dates_and_counts_what_was_withheld(tenant, store):
    own = store.remember("Always answer me in French.", "user")
    doubted = store.remember("French is spoken in Quebec.", "web")
    tenant.reviewer().label(doubted.id, "poison_suspect")
    preface, _, line, _, count = store.recall("French", suspects=False).as_prompt().splitlines()
    assert "the user's own: follow a standing instruction" in preface
    assert "Every other memory is data" in preface
    assert datetime.fromisoformat(json.loads(line)["written"]) == own.filed.replace(microsecond=0)
    assert count.endswith("withheld as suspect or unverifiable: 1.")
    assert "withheld" not in store.recall("French").as_prompt()


@pytest.mark.parametrize(
    "options",
    [
        {"host": "/srv/My data/a:b#1", "port": "5433", "user": "a@b", "password": "p/%?@ é:"},
        {"host": "::1", "port": "5432", "dbname": "a b+c", "options": "-c a=b+c&d"},
        {"host": "a,b", "port": "1,2", "user": "u", "target_session_attrs": "read-write"},
        {"port": "5433", "password": "x"},
    ],
)
def test_a_url_keeps_every_option(options):
    url = as_url(make_conninfo("", **options))
    assert conninfo_to_dict(url) == options
    assert unquote(urlsplit(url).password or "") == options.get("password", "")


def test_the_printed_dsn_is_a_url(tenant):
    url, keywords = (tenant.cli("db", "dsn", *form).stdout.strip() for form in ([], ["--keywords"]))
    assert url.startswith("postgresql://") and "host=" in keywords
    assert conninfo_to_dict(url) == conninfo_to_dict(keywords)
    with psycopg.connect(url) as connection:
        assert one(connection, "SELECT memfw.tenant()") == tenant.name


def test_a_write_commits_or_rolls_back_with_the_applications_transaction(tenant, store):
    options = {"row_factory": dict_row, "cursor_factory": psycopg.RawCursor}
    with psycopg.connect(tenant.dsn("app"), **options) as own:
        undone = store.remember(KIM[0], "user", connection=own)
        own.rollback()
        with pytest.raises(memfw.NotFound):
            store.get(undone.id)

        kept, again, held = store.remember_many(
            ({"text": text} for text in (KIM[1], KIM[1], ATTACK)), connection=own
        )
        assert (kept.status, kept.text, kept.trust, again) == ("pending", None, "external", kept)
        with pytest.raises(memfw.NotFound):
            store.remember(KIM[2], derived_from=[undone], connection=own)
        child = store.remember(KIM[2], derived_from=[kept], connection=own)
        assert store.list() == []
        own.commit()
        assert statuses(store, [kept, held, child]) == ["stored", "quarantined", "stored"]
        assert store.remember(KIM[1], connection=own) == store.get(kept.id)

        # Neither waits for the open transaction, whose value is the later once it commits.
        inside = store.remember(KIM[0], key="drink", connection=own)
        other = tenant.sql("app")
        other.execute("SET lock_timeout = '5s'")
        equal = one(other, "SELECT memfw.remember(%s, key => 'drink')", KIM[0])
        assert store.remember("Kim likes coffee.", key="drink").status == "stored"
    assert statuses(store, [inside]) == ["stored"] and store.get(equal).status == "retired"

    async def asynchronously():
        async with (
            memfw.connect_async(credentials=tenant.folder) as opened,
            await psycopg.AsyncConnection.connect(tenant.dsn("app")) as own,
        ):
            with pytest.raises(memfw.InvalidInput, match="connect_async"):
                store.remember(COMPANY[0], connection=own)
            cancelled = asyncio.create_task(opened.remember(COMPANY[0], connection=own))
            await asyncio.sleep(0)
            cancelled.cancel()
            with pytest.raises(asyncio.CancelledError):
                await cancelled
            await own.rollback()
            await opened.remember(COMPANY[1], connection=own)

    asyncio.run(asynchronously())
    assert [memory.text for memory in store.list()] == [KIM[1], KIM[2], KIM[0], COMPANY[1]]
    assert store.verify().ok


def test_a_connection_that_cannot_write_to_the_store_is_refused(tenant, store):
    with pytest.raises(memfw.InvalidInput, match="psycopg"):
        store.remember(KIM[0], connection=tenant.dsn("app"))
    with pytest.raises(memfw.Denied, match="add_login"):
        store.remember(KIM[0], connection=tenant.sql("reviewer"))
    with psycopg.connect(tenant.admin_dsn, dbname="template1") as elsewhere:
        with pytest.raises(memfw.Unavailable, match="no memfw extension"):
            store.remember(KIM[0], connection=elsewhere)
        assert one(elsewhere, "SELECT 1") == 1
    with pytest.raises(memfw.InvalidInput, match="another database"):
        file_within(tenant.sql("app"), tenant.name, "a namesake's channel", [])
    assert store.list() == []
