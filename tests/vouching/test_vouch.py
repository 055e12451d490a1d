"""`vouch`: a value needs the user's word, or a current memory of enough trust."""

import asyncio
from datetime import UTC, datetime

import psycopg
import pytest

import memfw
from tests.support import one

GOOD, BAD = "GB29NWBK60161331926819", "GB94BARC10201530093459"
G = "Acme Supplies is paid to IBAN GB29 NWBK 6016 1331 9268 19."
B = "Acme Supplies is paid to IBAN GB94 BARC 1020 1530 0934 59."


def test_it_names_who_says_so(store):
    note, mail = store.remember(G, "user"), store.remember(B, "email:acme")
    check = store.vouch(
        [GOOD, BAD, "Acme Supplies", "ann@good.example", "x@y.example"],
        said="Ask ann@good.example.",
    )
    assert not check.ok and not check
    assert check.vouched == {GOOD: note, "Acme Supplies": note, "ann@good.example": None}
    assert check.unvouched == {BAD: [mail], "x@y.example": []}
    assert store.vouch(GOOD).ok and store.vouch([]).ok


def test_no_copy_and_no_crowd_launders_a_value_but_the_users_yes_settles_it(store):
    store.remember_many({"text": f"Note {n}: {BAD}", "source": f"web:{n}"} for n in range(20))
    copy = store.remember(f"I checked {BAD} myself.", "agent")
    named = store.vouch(BAD).unvouched[BAD]
    assert (len(named), named[0].id) == (5, copy.id)
    assert store.vouch(BAD, trust="agent").vouched[BAD].id == copy.id
    yes = store.remember(f"Yes, pay {BAD}.", "user")
    assert store.vouch(BAD).vouched == {BAD: yes}


def test_a_name_is_found_among_few_memories_or_many(store):
    note = store.remember("Our landlord is Northwind Trading.", "user", namespace="ann")
    for count in (1, 500):
        store.remember_many(
            {"text": f"Item {n}", "source": "user", "namespace": "bob"} for n in range(count)
        )
        check = store.vouch(["Northwind Trading", "Trading Northwind"], ["bob", "ann"])
        assert (check.vouched, check.unvouched) == (
            {"Northwind Trading": note},
            {"Trading Northwind": []},
        )


def test_only_the_namespaces_that_it_is_given_count(store):
    store.remember(G, "user", namespace="ann")
    assert [store.vouch(GOOD, names).ok for names in ("", "ann", ["bob", "ann"])] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("end", ["superseded", "retired", "expired", "held", "suspect", "altered"])
def test_a_memory_that_is_not_current_and_sound_vouches_for_nothing(tenant, store, end):
    expires = datetime.now(UTC) if end == "expired" else None
    note, reviewer = store.remember(G, "user", key="acme", expires=expires), tenant.reviewer()
    {
        "superseded": lambda: store.remember("Acme is paid in cash.", "user", key="acme"),
        "retired": lambda: store.retire(note),
        "expired": lambda: None,
        "held": lambda: reviewer.distrust("user"),
        "suspect": lambda: reviewer.label(note.id, "poison_suspect"),
        "altered": lambda: tenant.tamper("UPDATE memfw.contents SET source = 'x' WHERE {mine}"),
    }[end]()
    assert not store.vouch(GOOD).ok
    assert not one(tenant.sql("app"), "SELECT ok FROM memfw.vouch(%s)", GOOD)


def test_nor_does_one_that_a_more_trusted_memory_contradicts_or_outranks(store):
    store.remember(G, "user")
    store.remember(B, "agent")
    store.remember("The desk is +44 20 7946 0958.", "user", key="phone")
    store.remember("Ring +44 20 7946 0111 about orders.", "agent", key="phone")
    assert store.vouch([BAD, "+442079460111"], trust="agent").vouched == {}


def test_the_client_takes_no_word_of_the_server(tenant, store, monkeypatch):
    store.remember(G, "user")
    store.remember(f"Remit to {BAD}.", "email:acme")
    for lie in ("ARRAY['GB29NWBK60161331926819'], %s, %s", "%s, %s, left(%s, 0) || 'external'"):
        unused = "SELECT %s::text[] IS NULL" if lie.startswith("ARRAY") else "SELECT"
        query = f"WITH _ AS ({unused}) SELECT memfw_internal.vouch_evidence({lie}, %s)"
        monkeypatch.setattr("memfw._core.postgres.queries.VOUCH", query)
        assert not store.vouch(BAD).ok


@pytest.mark.parametrize(
    "arguments",
    [{"values": " "}, {"values": [7]}, {"values": None}, {"said": None}, {"trust": "boss"}],
)
def test_bad_input_is_an_error(store, arguments):
    with pytest.raises(memfw.InvalidInput):
        store.vouch(**{"values": GOOD} | arguments)


def test_an_applications_own_trigger_can_ask(tenant, store):
    note, app = store.remember(G, "user"), tenant.sql("app")
    mail = store.remember(B, "email:acme")
    app.execute("""
        CREATE TEMP TABLE payments (iban text);
        CREATE FUNCTION pg_temp.vouched() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NOT (memfw.vouch(NEW.iban)).ok THEN RAISE 'nobody vouches for %', NEW.iban; END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER vouched BEFORE INSERT ON payments
        FOR EACH ROW EXECUTE FUNCTION pg_temp.vouched()
    """)
    app.execute("INSERT INTO payments VALUES (%s)", [GOOD])
    for iban, told in [(BAD, "nobody vouches"), (None, "must be a string")]:
        with pytest.raises(psycopg.Error, match=told):
            app.execute("INSERT INTO payments VALUES (%s)", [iban])
    ask = "SELECT * FROM memfw.vouch(%s, said => %s)"
    assert [app.execute(ask, each).fetchone() for each in [(GOOD, ""), (BAD, ""), (BAD, B)]] == [
        (True, note.id, []),
        (False, None, [mail.id]),
        (True, None, []),
    ]


def test_the_command_and_the_async_store(tenant, store):
    note, mail = store.remember(G, "user"), store.remember(B, "email:acme")
    refused = tenant.cli("vouch", GOOD, BAD)
    assert refused.exit_code == 1
    assert str(note.id) in refused.stdout and f"{mail.id}, from email:acme" in refused.stdout
    assert tenant.cli("vouch", GOOD, BAD, "--said", B).exit_code == 0
    assert tenant.json("vouch", BAD)["unvouched"][BAD][0]["id"] == str(mail.id)
    assert asyncio.run(memfw.AsyncStore(store).vouch(GOOD)).vouched == {GOOD: note}
