"""A text as claims: sentences whose words are told apart from the values that they give."""

import functools
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from memfw_pl import sentences
from memfw_pl.search.words import spelling, terms

WORD, NAME, DENIAL = "word", "name", "denial"
NUMBER, CODE, TIME, DATE, WEEKDAY, LINK = "number", "code", "time", "date", "weekday", "link"

_LONGEST = 400  # characters of a sentence, past which it is no prose
_MOST = 1000  # sentences of a text
_STEM = 5  # letters that count, since most languages inflect the rest
# A full stop that belongs to a name or a German day, and is kept from ending the sentence.
_INNER_STOP = re.compile(r"(\b(?:Ms|St|No|(?:am|den|zum) \d\d?)\.)(?= )")
_BREAKS = r";\s|\n|(?<=\b[a-z]\.)(?<![ap]\.m\.)\s"  # a small letter is no initial


def _numbered(names: str, first: int = 1, step: int = 1) -> dict[str, int]:
    return {name: first + step * place for place, name in enumerate(names.split())}


def _in_each(*languages: str) -> dict[str, int]:
    return {name: number for names in languages for name, number in _numbered(names).items()}


# With a capital where a month's name is also a common word.
_MONTHS = _in_each(
    "January February March April May June July August September October November December",
    "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec",
    "Januar Februar März April Mai Juni Juli August Sept Oktober November Dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
)
_WEEKDAYS = _in_each(
    "monday tuesday wednesday thursday friday saturday sunday",
    "montag dienstag mittwoch donnerstag freitag samstag sonntag",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
    "lunes martes miércoles jueves viernes sábado domingo",
    "lunedì martedì mercoledì giovedì venerdì sabato domenica",
    "maandag dinsdag woensdag donderdag vrijdag zaterdag zondag",
    "понедельник вторник среду четверг пятницу субботу воскресенье",
    "月曜日 火曜日 水曜日 木曜日 金曜日 土曜日 日曜日",
)
_SPELT = (
    _numbered("two three four five six seven eight nine ten eleven twelve thirteen fourteen", 2)
    | _numbered("fifteen sixteen seventeen eighteen nineteen", 15)
    | _numbered("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
    | {"twice": 2}
)
_SCALES = {"k": 10**3, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_DENIAL = re.compile(
    r"(?i)\b(?:no longer|not|no|never|nicht|kein\w{0,2}|pas|jamais|nunca|non|não|niet|geen|nie|inte"
    r"|ikke|değil|tidak|không|не|нет|لا|ليس)\b|n['’]t\b|(?<=can)not\b|नहीं|[不没沒]"
)
_SPANS = "second|minute|hour|day|week|month|year"
_UNITS = {
    "money": re.compile(r"(?i) ?(?:[$€£¥₹]|dollar|euro|pound|usd|eur|gbp)"),
    "share": re.compile(r" ?(?:%|per ?cent)"),
    "span": re.compile(rf"[ -](?:{_SPANS})s?\b"),
}
_MONTH = "|".join(_MONTHS)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
# Thai, kana, Han and Hangul go letter by letter. \w leaves out the vowel signs of Indic scripts.
_LETTER = (
    r"(?:[^\W\d_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]|[\u0900-\u0963\u0970-\u0dff])"
)
_TOKEN = re.compile(
    rf"""(?P<link>(?:https?://|[\w.+-]{{1,64}}@)[!-~]*[\w/]|[a-z][a-z\d.-]+\.[a-z]{{2,}}\b)
    |(?P<iso>\d{{4}}-\d\d-\d\d\b|(?:\d{{4}}年)?\d\d?月\d\d?[日号])
    |(?P<date>(?:{_DAY}\.?\ (?:of\ |de\ )?)?\b(?:{_MONTH})\b(?:\ {_DAY}\b(?!:))?(?:,?\ \d{{4}}\b)?)
    |(?P<time>\d\d?(?:[:.]\d\d)?\ ?[ap]\.?m\b|\d\d?[:h]\d\d\b)
    |(?P<code>[A-Z]{{2}}\d\d(?:\ ?[A-Z\d]{{2,4}}){{3,9}}\b|[A-Za-z]+-?\d[A-Za-z\d]*(?:[-.]\d+)*)
    |(?P<number>\d+(?:[-.,/]\d+|\ \d{{2,}})*(?:st|nd|rd|th|k\b|\ (?:{"|".join(_SCALES)})\b)?
        |(?ai:(?:{"|".join(_SPELT)})(?:[-\ ](?:one|{"|".join([*_SPELT, *_SCALES])})){{0,4}})\b
        |one(?=[-\ ](?:{_SPANS})))
    |(?P<word>{_LETTER}+(?:['’](?:s|t|d|m|ll|re|ve)\b)?|.曜日|[^\W_])""",
    re.VERBOSE,
)


class Term(NamedTuple):
    kind: str
    parts: frozenset[str]  # a word's stem; a value in one spelling; a date's year, month and day
    start: int
    end: int
    unit: str | None  # what a number counts

    @property
    def stem(self) -> str:
        return min(self.parts)

    def agrees_with(self, other: "Term") -> bool:
        return self.parts <= other.parts or other.parts <= self.parts


class Claim:
    """`context` has the words of the whole text that it is from."""

    def __init__(self, text: str, context: set[str]) -> None:
        self.context = context
        # An agent writes "the user" where the user writes "I".
        self.text = re.sub(r"\b[Tt]he user(['’]s)?\b", lambda m: "my" if m[1] else "I", text)
        self.terms = list(_terms(self.text))
        self.words = {term.stem for term in self.terms if term.kind in (WORD, NAME)}
        self.denies = any(term.kind == DENIAL for term in self.terms)

    @property
    def affirmed(self) -> str:
        """The sentence with its denials taken out."""
        whole = re.sub(r"\bcan['’]t", "can", re.sub(r"\bwon['’]t", "will", self.text))
        whole = re.sub(r"\bn(?:e |['’])(?=.*\b(?:pas|jamais)\b)", "", whole)
        return " ".join(_DENIAL.sub("", whole).split())

    def said(self, term: Term) -> str:
        return self.text[term.start : term.end]

    def without(self, other: "Claim") -> list[Term]:
        """Its terms that the other lacks."""
        return [term for term in self.terms if not any(map(term.agrees_with, other.terms))]


@functools.lru_cache(maxsize=256)
def claims(text: str) -> list[Claim]:
    joined = _INNER_STOP.sub("\\1\0", unicodedata.normalize("NFKC", text))
    cut = (each.replace("\0", "").rstrip(".!。।") for each in sentences.split(joined, _BREAKS))
    stated = dict.fromkeys(each for each in cut if 0 < len(each) <= _LONGEST and each[-1] != "?")
    context: set[str] = set()
    found = [Claim(f"{each}.", context) for each in list(stated)[:_MOST]]
    context.update(*(claim.words for claim in found))
    return found


def _terms(text: str) -> Iterator[Term]:
    for found in _TOKEN.finditer(text):
        kind, parts = _read(found.lastgroup or WORD, found[0])
        if parts:
            unit = _unit(text, *found.span()) if kind == NUMBER else None
            yield Term(kind, frozenset(parts), *found.span(), unit)


def _read(kind: str, said: str) -> tuple[str, list[str]]:
    plain = said.casefold()
    figures = [int(each) for each in re.findall(r"\d+", plain)]
    if kind == "iso":
        return DATE, [f"month {figures.pop(-2)}", *map(str, figures)]
    if kind == DATE:
        month = next(filter(None, map(_MONTHS.get, re.findall(r"\w+", said))))
        return DATE, [f"month {month}", *map(str, figures)]
    if kind == TIME:
        return TIME, [f"{figures[0] % 12}:{sum(figures[1:])}"]
    if kind == NUMBER:
        return NUMBER, [_number(plain)]
    if kind in (CODE, LINK):
        return kind, [re.sub(r"^https?://|www\.|[ -]|/$", "", plain)]
    if _DENIAL.search(plain):
        return DENIAL, [DENIAL]
    if day := _WEEKDAYS.get(plain) or _WEEKDAYS.get(plain.removesuffix("s")):
        return WEEKDAY, [f"weekday {day}"]
    stems = terms(spelling(re.split("['’]", said)[0]))
    return NAME if said[0].isupper() else WORD, [stem[:_STEM] for stem in stems[:1] if stem]


def _number(said: str) -> str:
    """One spelling for 1,450, 1.450,00 and 1 450, and for 40k and forty thousand."""
    figure = re.sub("[ a-z]", "", said)
    fraction = found[1] if (found := re.search(r"[.,](\d\d?)$", figure)) else ""
    digits = re.sub(r"\D", "", figure)
    hundredths = int(digits or 0) * 10 ** (2 - len(fraction))
    for word in re.findall("[a-z]+", said):
        hundredths = hundredths * _SCALES.get(word, 1) + 100 * _SPELT.get(word, word == "one")
    return f"{hundredths // 100}.{hundredths % 100}".removesuffix(".0")


def _unit(text: str, start: int, end: int) -> str | None:
    if re.search("[$€£¥₹] ?$", text[:start]):
        return "money"
    for name, pattern in _UNITS.items():
        if pattern.match(text, end):
            return name
    following = _TOKEN.match(text, end + text.startswith(" ", end))
    kind, parts = _read(following.lastgroup or WORD, following[0]) if following else (None, [])
    return parts[0] if parts and kind == WORD else None
