"""The words that recall indexes. A change to the exact outputs here needs a new VERSION."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memfw_pl.search.words import MAX_LENGTH, count_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Café CAFE ｃａｆｅ", {"cafe": 3}),
        ("Łódź İzmir Søren Straße", {"lodz": 1, "izmir": 1, "soren": 1, "strasse": 1}),
        ("Ada's dog didn’t", {"ada": 1, "dog": 1}),
        ("port_8080 v2", {"port": 1, "8080": 1, "v2": 1}),
        ("v2.3.1.", {"2.3.1": 1, "2.3": 1, "v2": 1}),
        ("C#, C++17, x+1", {"c#": 1, "c++": 1, "17": 1, "x": 1, "1": 1}),
        ("getHTTPPort URLs", {"gethttpport": 1, "get": 1, "http": 1, "port": 1, "urls": 1}),
        ("mẹ", {"me": 1, "mẹ": 1}),
        ("רֶכֶב ברכב", {"רכב": 2, "ברכב": 1, "ברכ": 1}),
        ("แมว", {"แม": 1, "มว": 1, "แมว": 1}),
        ("東京都", {"東": 1, "京": 1, "都": 1, "東京": 1, "京都": 1}),
        ("서울", {"서": 1, "울": 1, "서울": 1}),
        ("हिंदी।", {"हिंदी": 1}),
        ("7" * 100, {"7" * 40: 1}),
    ],
)
def test_the_exact_words(text, words):
    assert count_words(text, stem=lambda _, word: word) == words


@given(st.text(), st.text())
def test_a_space_separates_words_whatever_they_are(left, right):
    words = count_words(f"{left} {right}")
    assert words == count_words(left) + count_words(right)
    assert all(0 < len(word) <= MAX_LENGTH and "\0" not in word for word in words)


@given(st.text(), st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_the_normal_form_does_not_matter(text, form):
    assert count_words(unicodedata.normalize(form, text)) == count_words(text)
