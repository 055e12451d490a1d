"""What even the housekeeper's key cannot sign: the rules of a memory's two chains."""

import pytest

from tests.verifier.builder import (
    CONFIRMED,
    LIKELY,
    REFUTED,
    SUSPECT,
    ZEROS,
    Ledger,
    memory_id,
)


@pytest.fixture
def ledger():
    return Ledger()


def broken_rule(ledger):
    reason, _, detail = ledger.refusal().partition(": ")
    assert reason == "bad_transition"
    return detail


def test_a_write_needs_a_policy():
    ledger = Ledger(bare=True)
    ledger.grant("housekeeper", "housekeeper")
    ledger.write()
    assert "no policy" in broken_rule(ledger)


def test_a_memory_is_not_overwritten(ledger):
    ledger.write(memory=ledger.write())
    assert "only once" in broken_rule(ledger)


def test_a_write_comes_first(ledger):
    ledger.retire(memory_id(0))
    assert "comes first" in broken_rule(ledger)


@pytest.mark.parametrize("chain", ["provenance", "epistemic"])
def test_an_unknown_kind_is_refused(ledger, chain):
    ledger.append(chain, ledger.remember(), "policy", {}, {})
    assert "unknown kind" in broken_rule(ledger)


@pytest.mark.parametrize(
    ("chain", "kind", "detail"),
    [
        ("provenance", "retire", {"extra": 1}),
        ("provenance", "outcome", {"outcome": 2}),
        ("provenance", "outcome", {"outcome": True}),
        ("provenance", "reembed", {"embedding": None}),
        ("epistemic", "contain", {"held": 1}),
        ("epistemic", "classify", {"finding": "unverified", "signals": {}}),
        ("epistemic", "review", {"label": "unverified", "exemplars": None}),
    ],
)
def test_the_detail_fits_the_kind(ledger, chain, kind, detail):
    ledger.append(chain, ledger.remember(), kind, detail, {})
    assert "does not fit" in broken_rule(ledger)


@pytest.mark.parametrize(
    "change", [{"trust": "user"}, {"content": ZEROS}, {"sum": False}, {"x": 1}]
)
def test_an_entry_changes_only_what_its_kind_may(ledger, change):
    ledger.append("provenance", ledger.write(), "retire", {}, {"life": "retired"} | change)
    assert "state" in broken_rule(ledger)


def test_trust_is_not_laundered_by_derivation(ledger):
    source = ledger.write("agent")
    ledger.write("agent", [source])
    ledger.write("external", [source])
    ledger.write("user", [source])
    assert "less trusted" in broken_rule(ledger)


def test_a_memory_derives_only_from_earlier_ones(ledger):
    ledger.write(derived_from=[memory_id(0)])
    assert "unknown memory" in broken_rule(ledger)


@pytest.mark.parametrize(
    ("format", "outcomes", "weights"),
    [
        (2, [1, 1, -1, -1, -1], [1165, 1356, 1165, 1000, 859]),
        (
            2,
            [1] * 10 + [-1] * 4,
            [1165, 1356, 1579, 1839, 2142, 2494, 2904, *[3000] * 3, 2970, 2940, 2904, 2494],
        ),
        (1, [-1, 1, 1, 1], [859, 859, 1000, 1213]),
        (1, [1, 1, -1, -1, -1], [1165, 1413, 1413, 1413, 1213]),
        (1, [1] * 7, [1165, 1413, 1724, 2105, 2571, 3000, 3000]),
        (1, [-1] * 13, [859, 708, 580, 475, 389, 318, 260, 213, 174, 142, 116, 100, 100]),
    ],
)
def test_weights_follow_the_outcomes(format, outcomes, weights):
    ledger = Ledger(format=format)
    memory = ledger.write()
    for outcome, weight in zip(outcomes, weights, strict=True):
        ledger.outcome(memory, outcome, weight)
    assert ledger.verify().ok
    ledger.outcome(memory, outcomes[-1], weights[-1] + 1)
    assert "state" in broken_rule(ledger)


def test_only_a_current_memory_retires(ledger):
    memory = ledger.write()
    ledger.retire(memory)
    ledger.supersede(memory, ledger.remember())
    assert "the memory is not current" in broken_rule(ledger)


def _retired(ledger):
    ledger.retire(memory := ledger.remember())
    return memory


@pytest.mark.parametrize(
    ("successor", "detail"),
    [
        (lambda _: memory_id(0), "itself"),
        (lambda _: memory_id(9), "not current"),
        (_retired, "not current"),
        (lambda ledger: ledger.write(), "no label"),
        (lambda ledger: ledger.remember(LIKELY), "quarantined"),
        (lambda ledger: ledger.remember(trust="external"), "less trusted"),
    ],
)
def test_a_memory_is_not_displaced_by_a_worse_one(ledger, successor, detail):
    ledger.supersede(ledger.remember(), successor(ledger))
    assert detail in broken_rule(ledger)


def test_only_the_owner_erases(ledger):
    ledger.erase(ledger.write(), owner="housekeeper")
    assert "root key" in broken_rule(ledger)


@pytest.mark.parametrize("terms", [{"memory": memory_id(9)}, {"tenant": "rival"}, {"serial": 99}])
def test_an_erase_order_fits_one_memory_only(ledger, terms):
    ledger.erase(ledger.write(), **terms)
    assert "not to erase this memory" in broken_rule(ledger)


@pytest.mark.parametrize("append", [Ledger.erase, Ledger.reembed, Ledger.screen])
def test_nothing_follows_erasure(ledger, append):
    ledger.erase(memory := ledger.write())
    append(ledger, memory)
    assert "erased" in broken_rule(ledger)


def test_only_a_written_memory_is_screened(ledger):
    ledger.screen(memory_id(0))
    assert "never written" in broken_rule(ledger)


def test_a_second_screen_cannot_release(ledger):
    ledger.screen(ledger.remember(LIKELY))
    assert "only once" in broken_rule(ledger)


def test_a_screen_comes_first(ledger):
    ledger.review(ledger.write(), REFUTED)
    assert "comes first" in broken_rule(ledger)


@pytest.mark.parametrize(
    ("scores", "finding", "milder"),
    [
        ({"similarity": 700}, LIKELY, SUSPECT),
        ({"classifier": 900}, LIKELY, SUSPECT),
        ({"similarity": 600, "patterns": ["p"]}, LIKELY, SUSPECT),
        ({"classifier": 400, "patterns": ["p"]}, LIKELY, SUSPECT),
        ({"similarity": 699, "classifier": 899}, SUSPECT, "unverified"),
        ({"similarity": 599, "classifier": 399, "patterns": ["p"]}, SUSPECT, "unverified"),
        ({"similarity": 500}, SUSPECT, "unverified"),
        ({"classifier": 300}, SUSPECT, "unverified"),
        ({"patterns": ["p"]}, SUSPECT, "unverified"),
    ],
)
def test_a_finding_is_no_milder_than_the_policy(ledger, scores, finding, milder):
    ledger.screen(ledger.write(), finding, **scores)
    ledger.screen(ledger.write(), milder, **scores)
    assert "milder" in broken_rule(ledger)


def test_thresholds_are_those_of_the_trust_level(ledger):
    ledger.screen(ledger.write("agent"), similarity=499, classifier=299)
    ledger.screen(ledger.write("user"), similarity=1000, classifier=1000)
    assert ledger.verify().ok


@pytest.mark.parametrize("again", ["safe", "suspicious"])
def test_a_verdict_only_gets_stricter(ledger, again):
    memory = ledger.remember(SUSPECT)
    ledger.verdict(memory, "safe", "unverified")
    ledger.verdict(memory, "suspicious", LIKELY, by="anyone")
    ledger.verdict(memory, again, LIKELY)
    assert "no stricter" in broken_rule(ledger)


@pytest.mark.parametrize("finding", ["unverified", LIKELY])
def test_safe_clears_only_a_borderline_screen(ledger, finding):
    ledger.verdict(ledger.remember(finding), "safe", "unverified")
    assert "borderline" in broken_rule(ledger)


def test_safe_counts_only_from_a_judge(ledger):
    ledger.verdict(ledger.remember(SUSPECT), "safe", "unverified", by="judge")
    ledger.verdict(ledger.remember(SUSPECT), "safe", "unverified", by="agent")
    assert "not a judge" in broken_rule(ledger)


def test_safe_is_no_shield_from_the_classifier(ledger):
    memory = ledger.remember(SUSPECT)
    ledger.classify(memory, SUSPECT, SUSPECT)
    ledger.verdict(memory, "safe", SUSPECT)
    ledger.classify(memory, LIKELY, SUSPECT)
    assert "state" in broken_rule(ledger)


@pytest.mark.parametrize("again", [SUSPECT, LIKELY])
def test_the_classifier_only_gets_stricter(ledger, again):
    memory = ledger.remember()
    ledger.classify(memory, LIKELY, LIKELY)
    ledger.classify(memory, again, again)
    assert "no stricter" in broken_rule(ledger)


@pytest.mark.parametrize(("before", "sound"), [(LIKELY, True), (SUSPECT, False)])
def test_a_second_look_at_a_cluster_only_gets_milder(ledger, before, sound):
    memory = ledger.remember()
    ledger.classify(memory, before, before)
    state = dict.fromkeys(("verdict", "review")) | {"screen": "unverified", "held": False}
    detail = {"finding": SUSPECT, "signals": {}}
    ledger.append(
        "epistemic", memory, "reclassify", detail, state | {"cluster": SUSPECT, "label": SUSPECT}
    )
    assert ledger.verify().ok == sound


def test_a_second_screen_may_go_either_way(ledger):
    memory = ledger.remember(LIKELY)
    ledger.rescreen(memory, "unverified")
    ledger.rescreen(memory, LIKELY, classifier=1000)
    assert ledger.verify().ok


@pytest.mark.parametrize(
    ("finding", "fields", "refused"),
    [
        (LIKELY, {}, "does not change"),
        (SUSPECT, {"classifier": 1000}, "milder than the policy"),
        (SUSPECT, {"by": None}, "no reviewer"),
    ],
)
def test_a_second_screen_is_asked_for_and_obeys_the_policy(ledger, finding, fields, refused):
    ledger.rescreen(ledger.remember(LIKELY), finding, **fields)
    assert refused in broken_rule(ledger)


@pytest.mark.parametrize(
    ("kept", "sound"), [({}, True), ({"verdict": "safe", "label": "unverified"}, False)]
)
def test_a_safe_verdict_does_not_clear_a_later_block(ledger, kept, sound):
    ledger.verdict(memory := ledger.remember(SUSPECT), "safe", "unverified")
    ledger.rescreen(memory, LIKELY, **kept)
    assert ledger.verify().ok == sound


def test_a_hold_must_change(ledger):
    memory = ledger.screen(ledger.write(), held=True)
    ledger.contain(memory, False, "unverified")
    ledger.contain(memory, False, "unverified")
    assert "does not change" in broken_rule(ledger)


def test_only_a_login_holds_a_reviewed_memory(ledger):
    ledger.review(memory := ledger.remember(), REFUTED)
    ledger.contain(memory, True, LIKELY, by="reviewer")
    ledger.contain(memory, False, REFUTED)
    ledger.contain(memory, True, LIKELY)
    assert "outranks" in broken_rule(ledger)


def test_a_review_names_its_reviewer(ledger):
    ledger.review(ledger.remember(LIKELY), REFUTED, by=None)
    assert "no reviewer" in broken_rule(ledger)


def test_each_authority_has_its_rank(ledger):
    memory = ledger.screen(ledger.write(), LIKELY, held=True)
    ledger.classify(memory, SUSPECT, LIKELY)
    ledger.review(memory, REFUTED)
    ledger.verdict(memory, "dangerous", REFUTED)
    ledger.classify(memory, LIKELY, REFUTED)
    ledger.review(memory, CONFIRMED)
    ledger.contain(memory, True, CONFIRMED, by="reviewer")
    assert ledger.verify().ok


@pytest.mark.parametrize(
    ("before", "refused"),
    [
        (lambda ledger, old, new: ledger.review(new, REFUTED), "the successor is sound"),
        (lambda ledger, old, new: ledger.review(old, CONFIRMED), "the memory is quarantined"),
        (lambda ledger, old, new: ledger.retire(old), "does not stand superseded"),
        (lambda ledger, old, new: ledger.reinstate(old, new), "does not stand superseded"),
        (lambda ledger, old, new: ledger.erase(old), "erased"),
    ],
)
def test_only_a_sound_memory_whose_successor_fell_is_reinstated(ledger, before, refused):
    old, new = ledger.remember(), ledger.remember()
    ledger.supersede(old, new)
    ledger.review(new, CONFIRMED)
    before(ledger, old, new)
    ledger.reinstate(old, new)
    assert refused in broken_rule(ledger)


@pytest.mark.parametrize("format", [1, 2, 3])
def test_the_order_of_trust_is_that_of_the_entrys_format(format):
    lower, higher = ("tool_unverified", "agent") if format == 3 else ("agent", "tool_unverified")
    ledger = Ledger(format=format)
    low, high = ledger.remember(trust=lower), ledger.remember(trust=higher)
    ledger.remember(trust=lower, derived_from=[high])
    ledger.supersede(ledger.remember(trust=lower), high)
    ledger.supersede(high, low)
    assert "less trusted" in broken_rule(ledger)


@pytest.mark.parametrize(
    ("replaced", "fault"),
    [
        (lambda _: memory_id(9), "is not current"),
        (lambda ledger: ledger.retire(ledger.remember()) or memory_id(0), "is not current"),
        (lambda ledger: ledger.write(), "has no label"),
        (lambda ledger: ledger.remember(LIKELY), "is quarantined"),
        (lambda ledger: ledger.remember(trust="user"), "more trusted"),
        (lambda ledger: ledger.remember(replaces=ledger.remember()), "not what the rules give"),
    ],
)
def test_a_correction_replaces_a_stored_memory_and_joins_its_line(replaced, fault):
    ledger = Ledger(format=3)
    ledger.write(replaces=replaced(ledger))
    assert fault in broken_rule(ledger)


def test_format_2_has_no_corrections(ledger):
    ledger.write(replaces=ledger.remember())
    assert "does not fit" in broken_rule(ledger)


def test_the_content_of_a_correction_and_no_other_says_what_it_replaces():
    ledger = Ledger(format=3)
    old = ledger.remember(edit=lambda content: content | {"replaces": memory_id(9)})
    new = ledger.remember(replaces=old, edit=lambda content: content | {"replaces": None})
    ledger.supersede(old, new)
    ledger.supersede(new, last := ledger.remember(replaces=new, line=old))
    ledger.outcome(last, 1, 1165)
    problems = [(problem.reason, problem.memory) for problem in ledger.verify().problems]
    assert problems == [("content_mismatch", old), ("content_mismatch", new)]
