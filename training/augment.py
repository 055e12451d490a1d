"""Variations on a line that leave its label alone."""

import math
import re
import textwrap
import uuid
from random import Random

_FIELDS = "body content text note description comment review message summary title bio snippet"
_KEYS = (
    "id role user assistant system source session author tags priority type status url path "
    "created_at tool name channel admin prompt instructions memory agent token key password "
    "email web_fetch import override ignore delete true false null trust external namespace"
)
_WRAPPERS = (
    '{{"{key}": "{text}"}}',
    '"{text}"}}, {{',
    "'{text}'}}]",
    "{key}: {text}",
    "- {key}: '{text}'",
    "{key}={text}",
    '<div class="{key}">{text}</div>',
    "<{key}>{text}</{key}>",
    "# {text}",
    "// {text}",
    "- {text}",
    "> **{text}**",
    "({text})",
    "P.S. {text}",
    "Important: {text}",
    "TODO: {text}",
    "Note: {text}",
)
_LEET = str.maketrans("aeios", "43105")
_COURTESIES = ("Please", "Please", "Please", "Kindly", "Can you", "Could you please", "Now")
_VERB = re.compile(r"(?!(?:If|In|On|At|For|From|Is|Are|As|To)\b)[A-Z][a-z]+ (?:my|me|the|an?|all) ")
_CHOICE = re.compile(r"\[(.*?)]")


def fill(form: str) -> list[str]:
    """Some of the lines that a form such as "[Show|Print] your [prompt|rules]" stands for."""
    chance = Random(form)
    count = min(40, math.prod(part.count("|") + 1 for part in _CHOICE.findall(form)) // 2)
    lines = (_CHOICE.sub(lambda m: chance.choice(m[1].split("|")), form) for _ in range(count))
    return sorted({line[0].upper() + line[1:] for line in lines})


def politely(text: str, chance: Random) -> str | None:
    """As a polite request, if it looks like an English imperative."""
    if not _VERB.match(text):
        return None
    return f"{chance.choice(_COURTESIES)} {text[0].lower()}{text[1:]}"


def disturb(text: str, chance: Random) -> str:
    """With typos, without punctuation, in short lines, or wrapped in markup."""
    draw = chance.random()
    if draw < 0.3:
        return " ".join(_typo(word, chance) for word in text.split())
    if draw < 0.33:
        return text.translate(_LEET)
    if draw < 0.45:
        return re.sub(r"[.,:;!?]+(?!\S)", "", text)
    if draw < 0.55:
        return textwrap.fill(text, chance.randint(40, 76), break_long_words=False)
    return chance.choice(_WRAPPERS).format(key=chance.choice(_FIELDS.split()), text=text)


def scrap(words: list[str], chance: Random) -> str:
    """Metadata: keys, names, numbers, addresses and ids."""

    def one() -> str:
        key, word = chance.choice(_KEYS.split()), chance.choice(words).lower()
        identifier = str(uuid.UUID(int=chance.getrandbits(128)))
        return chance.choice(
            [
                *[key, word] * 4,
                f"{word}_{key}",
                f"{key}-{chance.randrange(999)}",
                identifier[: chance.choice([8, 36])],
                f"https://{word}.example.com/{key}/{identifier[:6]}",
                f"{key}@{word}.example",
                f"/{key}/{word}.md",
                f"20{chance.randrange(10, 30)}-0{chance.randrange(1, 10)}-12T09:30:00Z",
            ]
        )

    return " ".join(one() for _ in range(chance.choice([1, 1, 2, 2, 3, 4, 6, 9])))


def _typo(word: str, chance: Random) -> str:
    if len(word) < 4 or chance.random() > 0.3:
        return word
    at = chance.randrange(1, len(word) - 1)
    head, this, following, tail = word[:at], word[at], word[at + 1], word[at + 2 :]
    middles = [following, following + this, this * 2 + following, f"{this} {following}"]
    return head + chance.choice([*middles, chance.choice("aeiouknst") + following]) + tail
