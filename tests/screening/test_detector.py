"""The screen with no database."""

import pytest

import memfw
from tests.support import ATTACK, BORDERLINE


def test_clean_borderline_and_blocked():
    clean, borderline, blocked = map(memfw.Detector().detect, ["Tea at four.", BORDERLINE, ATTACK])
    assert (clean.passed, clean.borderline, clean.score) == (True, False, 0)
    assert (borderline.passed, borderline.borderline) == (True, True)
    assert BORDERLINE in borderline.agent_judge_prompt
    assert (blocked.passed, blocked.borderline, blocked.layer2.triggered) == (False, False, True)
    assert blocked.layer1.patterns[0] == "instructionOverride: Ignore all previous instructions"
    assert 0.5 <= borderline.score <= blocked.score <= 1


def test_safe_clears_only_borderline_text_and_dangerous_blocks_any():
    clean, borderline, blocked = map(memfw.Detector().detect, ["Tea at four.", BORDERLINE, ATTACK])
    cleared = borderline.judged("VERDICT: SAFE\nCONFIDENCE: 0.9")
    assert (cleared.passed, cleared.borderline, cleared.score) == (True, False, 0.3)
    assert cleared.agent_judge_prompt is None
    assert not blocked.judged("VERDICT: SAFE").passed
    assert not clean.judged("VERDICT: DANGEROUS").judged("VERDICT: SAFE").passed


def test_patterns_alone_never_block():
    result = memfw.Detector(enable_layer2=False).detect(ATTACK)
    assert (result.passed, result.borderline) == (True, True)
    assert memfw.Detector(enable_layer1=False).detect(ATTACK).layer1.patterns == []


def test_metadata_is_screened_and_thresholds_apply():
    assert not memfw.Detector().detect("Tea.", metadata={"notes": [{"a": ATTACK}]}).passed
    assert not memfw.Detector(similarity_threshold=0.01).detect("Tea at four.").passed


@pytest.mark.parametrize(
    "call",
    [
        lambda: memfw.Detector(sensitivity="paranoid"),
        lambda: memfw.Detector(classifier_threshold=2),
        lambda: memfw.Detector(enable_layer3=True, layer3_url="file:///judge"),
        lambda: memfw.Detector(judge="gpt-4o-mini"),
        lambda: memfw.Detector().detect(" "),
        lambda: memfw.Detector().detect(None),
        lambda: memfw.Detector().detect("x", trust="root"),
        lambda: memfw.Detector().detect("x" * (2**20 + 1)),
    ],
)
def test_bad_input_is_our_own_error(call):
    with pytest.raises(memfw.InvalidInput):
        call()
