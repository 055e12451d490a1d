"""Where sentences end, for passages, queries and the screen alike."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memfw_pl import sentences


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Okafor met J. Smith at 3.30.", "Was it late?", "No!"],
        ["See https://example.org/a.Html for v2.1.", "It helps."],
        ["今日は雨でした。", "明日は？", "晴れ！"],
    ],
)
@pytest.mark.parametrize("gap", [" ", "\n", "\r\n\r\n"])
def test_each_sentence_is_whole(expected, gap):
    assert sentences.split(gap.join(expected)) == expected


def test_a_caller_says_what_else_parts_them():
    assert sentences.split("one\ntwo | three. Four", r"\|") == ["one\ntwo", "three.", "Four"]


@given(st.text("aB .!?。\n\t"))
def test_spans_come_in_order_and_leave_out_only_space(text):
    found = list(sentences.spans(text))
    edges = [edge for span in found for edge in span]
    assert edges == sorted(edges)
    kept = "".join(text[start:end] for start, end in found)
    assert "".join(kept.split()) == "".join(text.split())
