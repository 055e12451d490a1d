"""The words that recall indexes. A change to the exact outputs here needs a migration."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memfw_pl.search.words import MAX_LENGTH, count_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hiking, hiked, hikes; a hike", {"hik": 4}),
        ("running runs", {"run": 2}),
        ("city cities", {"citi": 2}),
        ("Café CAFE ｃａｆｅ", {"caf": 3}),
        ("Ada's dog didn’t", {"ada": 1, "dog": 1}),
        ("It is what it was.", {}),
        ("port_8080 v2", {"port": 1, "8080": 1, "v2": 1}),
        ("東京都", {"東": 1, "京": 1, "都": 1, "東京": 1, "京都": 1}),
        ("서울", {"서": 1, "울": 1, "서울": 1}),
        ("हिंदी।", {"हिंदी": 1}),
        ("7" * 100, {"7" * 40: 1}),
    ],
)
def test_the_exact_words(text, words):
    assert count_words(text) == words


@given(st.text(), st.text())
def test_a_space_separates_words_whatever_they_are(left, right):
    words = count_words(f"{left} {right}")
    assert words == count_words(left) + count_words(right)
    assert all(0 < len(word) <= MAX_LENGTH and "\0" not in word for word in words)


@given(st.text(), st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_the_normal_form_does_not_matter(text, form):
    assert count_words(unicodedata.normalize(form, text)) == count_words(text)
