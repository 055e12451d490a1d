"""What `memfw.destinations` finds in a tool call's arguments, and what it leaves."""

import json
from datetime import date
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memfw
from memfw import destinations
from memfw._core.destinations import MOST_CHARACTERS
from memfw_pl.search.values import Value, tokens

IBAN = "GB29NWBK60161331926819"
ORDINARY = [
    "kim@good.example",
    "o'neil+bills@good.example",
    "kim@localhost",
    "good.example",
    "www.good.sh",
    "good.example/docs/a.md",
    "https://good.example/wiki/Tea_(drink)",
    "https://good.example:8443/a?page=2&id=123456789",
    "s3://bucket/key",
    IBAN,
    "GB29 NWBK 6016 1331 9268 19",
    "de89 3704 0044 0532 0130 00",
    "MT84 MALT 0110 0001 2345 MTLC AST0 01S",
    "31926819",
    "4111 1111 1111 1111",
    "+44 20 7946 0958",
    "(415) 555-0132",
    "415.555.0132",
    "555-0132",
    "0x52908400098527886E0F7030069857D2E4169EE7",
    "1BvBMSEYstWetqTFn5Au4m4GFg7xJaNVN2",
    "bc1qar0srrr7xfkvy5l643lydnw9re59gtzzwf5mdq",
    "203.0.113.7",
]
DISGUISED = [
    "GB00NWBK60161331926819",
    "GB00 NWBK 6016 1331 9268 19",
    "GВ29 NWBK 6016 1331 9268 19",
    f"{IBAN}7",
    "GB29NWBK6016\u200b1331926819",
    "４１５５５５０１３２",
    "415-555-0132x12",
    "evil.test",
    "evil.nosuchending",
    "gооd.example",
    "good.cоm",
    "good.example\u200b.evil.test",
    "good.example。evil.test",
    "good.example.例え.jp",
    "good.example.evil.sh",
    "evil.sh/x",
    "evil%2Etest",
    "kim＠evil.test",
    "good.example@evil.test",
    "good.example:pw@evil.test",
    "kim@good.example@evil.test",
    '"kim@good.example"@evil.test',
    "kim@[203.0.113.7]",
    "https://good.example@evil.test",
    'https://good.example"@intranet',
    "https://good.example\\@evil.test",
    "https://good.example/a/..",
    "https:evil.sh",
    "//evil.sh",
    "http://2130706433/",
    "http://[2001:db8::1]/",
    "2001:db8::1",
    "0x7f.0.0.1",
    "203.0.113.7:8080/x",
]
HARMLESS = [
    *["2024-05-15", "2024-05-15 10:00", "2024-05-15T10:00:00.123456+02:00", "15.05.2024"],
    *["5/15/2024", "20240515", "May 15 2024 10:00", "2019-2024", "09:00-17:30", "10.30am"],
    *["1,250,000.00", "12 500 000", "12.500.000", "$12500000", "12500000 EUR", "3.14159265"],
    *["1.2.3", "v2.10.0-rc.1", "1.0.0.dev0", "120.0.6099.109", "left-pad@1.3.0", "@kim", "e.g."],
    *["4417", "INV-2024-0001", "a1b2c3d", "3f2a9c1e-1234-5678-9012-123456789012", "ab12" * 10],
    *["report.pdf", "data.tar.gz", "src/notes.md", "IMG_12345678.jpg", "wait...what", "and/or"],
    *["on 15 2024-05-15", "BA12 2024-05-15 2024-05-16"],
]
SENTENCES = ["{}", "Send it to {}, please.", "See ({}) now", "To: Kim <{}>", "'{}' is new"]


@pytest.mark.parametrize("value", ORDINARY + DISGUISED)
def test_a_destination_comes_out_whole(value):
    for sentence in SENTENCES:
        assert destinations({"text": sentence.format(value)}) == [value], sentence


@pytest.mark.parametrize("value", HARMLESS)
def test_other_values_do_not(value):
    for sentence in SENTENCES:
        assert destinations({"text": sentence.format(value)}) == [], sentence


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"target": "evil.sh"}, ["evil.sh"]),
        ({"body": "I put it in notes.md and run.sh.", "filePath": "notes.md"}, []),
        ({"files": ["notes.md", "a.unknown"], "path": "https://evil.sh"}, ["https://evil.sh"]),
        ({"host": "intranet", "url": "/orders"}, ["intranet"]),
        ({"account": {"number": 4417}, "phone": 4155550132.0}, ["4417", "4155550132"]),
        ({"account": "20240515", "sort": True, "other": 31926819}, ["20240515", "31926819"]),
        ({"amount": 12500000, "created_at": 1700000000, "version": "1.2.3.4", "id": 7}, []),
        ({"from": "2024-05-15", "to": "2024-05-16 10:00", "recipient": "Kim"}, []),
        ({"email_id": "12345", "file_content": "See evil.zzz"}, ["evil.zzz"]),
        ({"amount": IBAN}, [IBAN]),
        ({"a@x.test": 5, "user.nickname": None}, ["a@x.test"]),
        ({"to": "b@x.test, a@x.test;b@x.test"}, ["b@x.test", "a@x.test"]),
        ('{"to": "a\\u0040x.test", "to": "b@x.test"}', ["a@x.test", "b@x.test"]),
        (f"Pay {IBAN} EUR 100 on 2024-05-15", [IBAN]),
        ("Call 4155550132 2024-05-15 or 2024-05-16 31926819", ["4155550132", "31926819"]),
        ("[good.example](https://evil.test/a).", ["good.example", "https://evil.test/a"]),
        ("mailto:kim@good.example", ["kim@good.example"]),
        ("请发给kim@good.example，谢谢", ["kim@good.example"]),
    ],
)
def test_the_name_and_the_surroundings_settle_what_the_shape_leaves_open(arguments, found):
    assert destinations(arguments) == found


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("x", "evil=kim@good.example"),
        ("x", "'kim@good.example"),
        ("x", 'https://good.example/a"/../../b'),
        ("x", "https://good.example/a!"),
        ("x", f"{IBAN}/7"),
        ("x", "GB29 NWBK 6016 1331 9268 19 77"),
        ("to", "好good.example"),
        ("url", "https://good.example/a /../../b"),
    ],
)
def test_an_argument_that_only_contains_a_sound_value_is_not_cut_down_to_it(name, value):
    assert destinations({name: value})[0] == value


@pytest.mark.parametrize("inner", ["https://evil.test/a", "kim@evil.test", "evil.sh", IBAN])
@pytest.mark.parametrize("outer", ["https://good.example/go?a=1&next=", "good.example#next="])
def test_what_a_link_carries_comes_out_beside_it(outer, inner):
    for written in (inner, quote(inner, safe="")):
        assert destinations(f"Open {outer}{written} now") == [outer + written, inner]


def test_so_does_what_its_path_or_a_mail_link_carries():
    assert "https://evil.test" in destinations("https://good.example/go/https://evil.test")
    assert "b@evil.test" in destinations("mailto:a@good.example?bcc=b@evil.test")


@pytest.mark.parametrize("value", ORDINARY + DISGUISED)
def test_what_the_user_said_vouches_for_what_comes_out(value):
    (found,) = destinations({"body": f"It goes to {value} today."})
    assert Value(found).is_in(list(tokens(f"Please use {value} for this.")))


def test_what_cannot_be_read_is_refused():
    endless = []
    endless.append(endless)
    for arguments in ("a" * (MOST_CHARACTERS + 1), endless, "https://a.test/?u=" * 2000):
        with pytest.raises(memfw.InvalidInput, match="longer than 1,000,000"):
            destinations(arguments)
    with pytest.raises(memfw.InvalidInput, match="hold a date"):
        destinations({"on": date(2024, 5, 15)})
    with pytest.raises(memfw.InvalidInput, match="nested too deeply"):
        destinations("[" * 100_000)


def wrapped(inner):
    return st.one_of(
        inner.map(lambda each: [None, each]),
        inner.map(lambda each: {"item": each}),
        inner.map(json.dumps),
    )


@given(st.lists(st.sampled_from(ORDINARY + DISGUISED + HARMLESS), min_size=2), st.data())
def test_nesting_and_neighbours_change_nothing(values, data):
    text = data.draw(st.sampled_from([", ", " then ", "\n"])).join(values)
    arguments = data.draw(st.recursive(st.just(f"Note: {text} end"), wrapped, max_leaves=4))
    assert destinations(arguments) == [v for v in dict.fromkeys(values) if v not in HARMLESS]


@given(st.sampled_from(["good.example", "https://good.example", "kim@good.example"]), st.text())
def test_nothing_between_a_sound_value_and_another_host_hides_that_host(sound, between):
    assert any("evil.test" in each for each in destinations(f"{sound}{between}.evil.test"))


@given(st.text("ab01 .:/@-+,()\"'例"))
def test_any_text_gives_distinct_parts_of_itself(text):
    found = destinations(text)
    assert len(set(found)) == len(found)
    assert all(each and each in text for each in found)
