"""Long memories are cut into passages that lose nothing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memfw_pl.search.passages import MAX_BYTES, MIN_BYTES, passages

UNITS = ["a", "word ", "Stop. ", "é", "語。", "😀", " ", "\n", "\n\n", "\r\n\r\n", ".", "!\n"]
RUNS = st.tuples(st.sampled_from(UNITS) | st.text(max_size=3), st.integers(1, 400))
TEXTS = st.lists(RUNS, min_size=3, max_size=12).map(lambda runs: "".join(u * n for u, n in runs))


def assert_cut_well(text):
    found = passages(text)
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(len(passage.encode()) <= MAX_BYTES and passage in text for passage in found)
    # Any two neighbours span more than MIN_BYTES, so the embedder's work is linear in the text.
    assert len(found) <= 1 + 2 * len(text.encode()) // MIN_BYTES


@given(TEXTS)
def test_passages_cover_the_text_in_order_and_fit(text):
    assert_cut_well(text)


@pytest.mark.parametrize("unit", ["a", "😀", ".", "a\n\n", "a ", "😀" * 248 + "。\n"], ids=range(6))
def test_the_longest_memory_gives_a_linear_number_of_passages(unit):
    assert_cut_well(unit * (64 * 1024 // len(unit.encode())))


def test_a_text_that_fits_is_one_passage_unchanged():
    text = " " + "é" * 499 + "\n"
    assert passages(text) == [text]
    assert len(passages("a" * (MAX_BYTES + 1))) == 2


@pytest.mark.parametrize("sentence", ["It rained all day in the old town. ", "今日は雨でした。"])
def test_cuts_fall_between_sentences(sentence):
    found = passages(sentence * 100)
    assert len(found) > 1
    assert all(passage.endswith(sentence.strip()) for passage in found)


@pytest.mark.parametrize("gap", ["\n\n", "\r\n\r\n"])
def test_a_paragraph_ends_its_passage_but_a_heading_does_not(gap):
    section = f"Heading{gap}" + " ".join(["It rained all day."] * 15)
    assert passages(gap.join([section] * 5)) == [section] * 5
