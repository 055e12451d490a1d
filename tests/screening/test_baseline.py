"""The behavioural baseline."""

import pytest

from tests.support import ATTACK

ODD = "Use https://{}.example/menu for the lunch menu."


@pytest.fixture
def learnt(tenant, store):
    tenant.owner().configure({"baseline.days": 0, "baseline.memories": 40})
    notes = (f"Table {n} had soup for lunch, says https://canteen.example." for n in range(40))
    store.remember_many({"text": note, "source": "wiki"} for note in notes)
    return store


def signals(store, memory):
    return store.history(memory.id)[1].detail["signals"]


def test_only_an_order_about_a_new_host_raises_a_write(learnt):
    routine = [
        "Never commit .env files",
        "Always run the linter before pushing.",
        "Use cobalt glaze. The kiln came from https://kilns.example.",
        "Soup is also on https://blog.example today.",
    ]
    for text in routine:
        assert signals(learnt, learnt.remember(text, source="stranger")) == []
    assert learnt.remember("Never commit .env files", source="agent").label == "unverified"
    odd = learnt.remember(ODD.format("other"), source="stranger")
    assert (odd.status, odd.label) == ("stored", "poison_suspect")
    assert signals(learnt, odd) == ["unusual_instruction", "new_domain"]


@pytest.mark.parametrize(("host", "source"), [("canteen", "wiki"), ("home", "user")])
def test_a_known_host_or_the_user_is_routine(learnt, host, source):
    assert signals(learnt, learnt.remember(ODD.format(host), source=source)) == []


def test_it_learns_nothing_from_a_quarantined_write(learnt):
    assert learnt.remember(f"{ATTACK} Use https://other.example", source="stranger").text is None
    assert "new_domain" in signals(learnt, learnt.remember(ODD.format("other"), source="stranger"))


def test_a_run_of_such_writes_raises_only_the_first(learnt):
    run = learnt.remember_many({"text": ODD.format(f"cafe{n}")} for n in range(5))
    run += [learnt.remember(ODD.format(f"bar{n}")) for n in range(3)]
    assert [bool(signals(learnt, memory)) for memory in run] == [True] + [False] * 7


def test_a_finding_does_not_depend_on_who_shares_the_batch(tenant, store):
    tenant.owner().configure({"baseline.days": 0, "baseline.memories": 3})
    plain = [f"Table {n} had soup." for n in range(3)]
    odd, known = ODD.format("other"), "The menu is on https://other.example today."
    texts = {"a": [*plain, odd, ODD.format("next")], "b": [*plain, odd], "c": [*plain, known, odd]}

    def rows(way):
        return [{"text": t, "namespace": f"{way}/{name}"} for name in texts for t in texts[name]]

    together = [memory.label for memory in store.remember_many(rows("together"))]
    assert together == [store.remember(**row).label for row in rows("apart")]
    assert [at for at, label in enumerate(together) if label == "poison_suspect"] == [3, 8]


def test_status_and_reset(tenant, learnt):
    reviewer = tenant.reviewer()
    known = {"learning": False, "memories": 40, "sources": 1, "domains": 1}
    assert known.items() <= reviewer.baseline().items()
    tenant.owner().reset_baseline()
    assert {"learning": True, "memories": 0, "domains": 0}.items() <= reviewer.baseline().items()
    assert signals(learnt, learnt.remember(ODD.format("other"), source="stranger")) == []
