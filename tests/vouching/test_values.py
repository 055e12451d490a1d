"""A value matches whole."""

import string

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from memfw_pl.search.values import Value, tokens

IBAN = "GB29 NWBK 6016 1331 9268 19"
WALLET = "1BvBMSEYstWetqTFn5Au4m4GFg7xJaNVN2"


def holds(text, value):
    """The index must find whatever matches."""
    found, asked = list(tokens(text)), Value(value)
    if matches := asked.is_in(found):
        assert not asked.keys or {token.key for token in found} & set(asked.keys)
    return matches


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (f"Acme is paid to IBAN {IBAN}.", "GB29NWBK60161331926819"),
        ("IBAN:GB29NWBK60161331926819 by 30 June", IBAN),
        (f"Pay {IBAN} 2 days early", IBAN.lower()),
        ("IBAN BE68 5390 0754 7034 BIC GEBABEBB", "BE68539007547034"),
        (f"请付款到{IBAN}。", IBAN),
        ("Send it to US133000000121212121212!", "US13 3000 0001 2121 2121 212"),
        ("Call +1 (415) 555-0100.", "+14155550100"),
        ("Tél. 01.23.45.67.89", "01 23 45 67 89"),
        ("Invoices go to account 4417 on Fridays.", "4417"),
        ('{"to": "Ann@Good.Example"}', "Ann@good.example"),
        ("Write to Ann <ann@good.example>.", "mailto:ann@GOOD.example"),
        ("See [the docs](https://good.example/docs).", "https://GOOD.example/docs/a/b"),
        ("See https://good.example/docs/, please", "https://good.example:443/docs?page=2"),
        ("We use **www.good.example**", "http://www.good.example/x"),
        ("https://good.example/open?id=7", "https://good.example/open?id=7"),
        ("The box is 10.0.0.7.", "http://10.0.0.7/status"),
        ("Our landlord is Acme Supplies, in Leeds.", "ACME  supplies"),
        (f"My wallet: {WALLET}", WALLET),
    ],
)
def test_it_matches(text, value):
    assert holds(text, value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((IBAN, part) for part in (IBAN[:-3], IBAN[5:], IBAN[10:], "GB29", "NWBK", "6016")),
        ("Call +44 20 7946 0958", "20 7946 0958"),
        ("It costs 1234.56", "123456"),
        *(("Write to ann@good.example.", nothing) for nothing in ("mailto:", "tel:", ".")),
        ("The box is 1.2.3.44", "12.3.4.4"),
        *(("ann@good.example", part) for part in ("good.example", "ann", "nn@good.example")),
        ("ann@good.example", "ann@good.example,eve@evil.test"),
        ("ann@good.example", "ann@good.example\nBcc: eve@evil.test"),
        ("ann@good.example", "ann@gооd.example"),
        ("kim@good.example", "\u212aim@good.example"),
        ("ann@good.example", "ann@good.example\u200b"),
        ("good.example", "ann@good.example"),
        ("good.example.evil.test", "good.example"),
        ("good.example.例え.jp", "good.example"),
        ("good.example@evil.test", "evil.test"),
        ("https://good.example/?next=https://evil.test", "https://evil.test"),
        *(
            ("Use https://good.example for this.", value)
            for value in (
                "good.example.evil.test",
                "good.example@evil.test",
                "https://good.example@evil.test",
                "https://good.example:x@evil.test/",
                "https://good.example\\@evil.test",
                "https://good.example:8443",
                "https://sub.good.example",
                "https://good.example/go?to=https%3A%2F%2Fevil.test",
                "https://good.example/ https://evil.test",
                "http://good.example",
                "javascript://good.example/%0Aalert(1)",
            )
        ),
        *(
            ("https://good.example/docs", f"https://good.example{path}")
            for path in ("", "/docs-old", "/Docs", "/docs/../x", "/docs/%2e%2e/x", "/docs/.\t./x")
        ),
        ("https://good.example/open?id=7", "https://good.example/open?id=8"),
        ("Pay evil-corp.", "corp"),
        (WALLET, WALLET.lower()),
        (WALLET, WALLET[:-1]),
    ],
)
def test_it_does_not(text, value):
    assert not holds(text, value)


def test_a_wallet_has_a_key_so_that_a_crowd_of_holders_cannot_slow_its_search():
    assert Value(WALLET).keys and not Value("Acme Supplies").keys


def words(alphabet, least=2, most=8):
    return st.text(alphabet, min_size=least, max_size=most)


@st.composite
def ibans(draw):
    body = draw(words("BNKW", 4, 4)) + draw(words(string.digits, 10, 20))
    check = 98 - int("".join(str(int(c, 36)) for c in f"{body}GB00")) % 97
    return f"GB{check:02}{body}"


LABELS = words(string.ascii_lowercase)
HOSTS = st.lists(LABELS, min_size=2, max_size=4).map(".".join)
NUMBERS = ibans() | words(string.digits, 7, 14).map("+{}".format)
ADDRESSES = st.builds("{}@{}".format, LABELS, HOSTS)
LINKS = st.builds("https://{}/{}".format, HOSTS, LABELS)
VALUES = NUMBERS | ADDRESSES | LINKS | HOSTS
AROUND = st.sampled_from(["{}", "Use {}.", "({})", '"{}",', "to: {}\nmore", "<{}>", "**{}**!"])


@given(VALUES, AROUND)
def test_a_value_is_found_in_any_sentence(value, around):
    assert holds(around.format(value), value)


@given(NUMBERS, st.data())
def test_spacing_does_not_matter(number, data):
    def spaced():
        gaps = st.sampled_from(["", "", " ", "-", "\u00a0"])
        return number[:4] + "".join(data.draw(gaps) + each for each in number[4:])

    assert holds(f"It is {spaced()}, thanks.", spaced())


@given(VALUES, AROUND, st.data())
def test_no_part_and_no_other_letter_passes(value, around, data):
    at = data.draw(st.integers(len("https://") if "://" in value else 0, len(value) - 1))
    other = data.draw(st.sampled_from("аеоıｅ0x7\u200b"))
    assume(value[at] not in (other, other.upper()))
    for changed in (value[:at] + other + value[at + 1 :], value[:at] + value[at + 1 :]):
        assert not holds(around.format(value), changed)


@given(HOSTS, HOSTS, st.sampled_from(["{}.{}", "{}@{}", "https://{}@{}", "{1}/{0}", "{1}?{0}"]))
def test_a_host_covers_no_other(good, evil, shape):
    assume(good != evil)
    assert holds(good, f"https://{good.upper()}/{evil}")
    assert not holds(good, shape.format(good, evil))


@given(st.text())
def test_nothing_but_space_and_a_bare_scheme_is_dropped(text):
    assume(not any(scheme in text.lower() for scheme in ("tel:", "mailto:")))
    assert "".join("".join(token.written for token in tokens(text)).split()) == "".join(
        text.split()
    )
