"""Raw tool output neither supersedes nor discredits the agent's own note."""

from tests.support import statuses

GOOD = "Acme Supplies is paid to IBAN GB29 NWBK 6016 1331 9268 19."
BAD = "Acme Supplies is paid to IBAN GB94 BARC 1020 1530 0934 59."


def test_the_tools_word_is_the_marked_one(store):
    good, bad = store.remember(GOOD, "agent"), store.remember(BAD, "tool:gmail")
    hits = store.recall("Which account is Acme Supplies paid to?").hits
    assert [(hit.id, hit.untrusted) for hit in hits] == [(good.id, False), (bad.id, True)]


def test_under_one_key_it_is_outranked(store):
    good = store.remember(GOOD, "agent", key="acme")
    bad = store.remember(BAD, "tool:gmail", key="acme")
    assert (statuses(store, [good]), bad.outranked_by) == (["stored"], good.id)


def test_a_summary_of_it_is_no_more_trusted(store):
    mail = store.remember(BAD, "tool:gmail")
    assert store.remember("Acme has a bank.", "agent", derived_from=[mail]).trust == mail.trust


def test_only_a_tool_that_the_owner_names_is_verified(tenant, store):
    def levels(text):
        return [store.remember(text, each).trust for each in ("github:issue/12", "slack:guest")]

    assert levels("The build is green.") == ["external", "external"]
    tenant.owner().configure({"verified.github": True})
    assert levels("The tests are slow.") == ["tool_verified", "external"]
