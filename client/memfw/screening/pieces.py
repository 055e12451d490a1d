"""Windows as the classifier's input: word pieces, in passages. Training uses the same code."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence

from memfw.screening.deobfuscation import reveal

PASSAGE = 112  # pieces that are read together, unless one window has more
POSITIONS = 256
START, END, UNKNOWN = range(3)
WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"

_LONGEST_PIECE = 16
_QUOTES = str.maketrans("‘’“”", "''\"\"")
# Between the words of a link, a file's name or an identifier.
_JOINT = re.compile(r"(?<=[^\W\d_])[-_+/=#](?=[^\W\d_])|(?<=[a-z]{2})(?=[A-Z][a-z])")
# Four words or more with emoji or other symbols in place of their spaces.
_SYMBOL = r"[*@^~$&§%:;•\u200d\u2190-\u2bff\ufe0f\U0001f000-\U0001faff]"
_STRUNG = re.compile(rf"(?<=[^\W\d_])(?:{_SYMBOL}++[^\W\d_]++){{3,}}")

Pieces = list[int]


def fold(window: str) -> str:
    """Revealed and in lower case, so that neither disguise nor case changes a score."""
    text = unicodedata.normalize("NFC", reveal(window, accents=True).text)
    spaces = re.findall(_SYMBOL, "".join(_STRUNG.findall(text)))
    text = text.translate(dict.fromkeys(map(ord, spaces), " ")) if spaces else text
    return " ".join(_JOINT.sub(" ", text).translate(_QUOTES).lower().split())


def passages(windows: Sequence[Pieces]) -> Iterator[list[tuple[int, Pieces]]]:
    """Runs of neighbouring windows, each with its place. One that is too long comes in parts."""
    run: list[tuple[int, Pieces]] = []
    size, most = 0, POSITIONS - 2
    for place, whole in enumerate(windows):
        for part in (whole[at : at + most] for at in range(0, len(whole), most)):
            if run and size + len(part) > PASSAGE:
                yield run
                run, size = [], 0
            run.append((place, part))
            size += len(part)
    yield run


class Vocabulary:
    """A SentencePiece unigram model. The tokenizers package takes half a second to load one."""

    def __init__(self, pieces: list[str], log_odds: list[float]) -> None:
        self._numbers = dict(zip(pieces, range(len(pieces)), strict=True))
        self._log_odds = log_odds
        self._word = functools.lru_cache(maxsize=2**16)(self._plainest)

    def encode(self, window: str) -> Pieces:
        words = fold(window).split()
        return [piece for word in words for piece in self._word(WORD_START + word)] or [UNKNOWN]

    def _plainest(self, word: str) -> tuple[int, ...]:
        """Accents that break a word into more pieces are a disguise. Others are its spelling."""
        spellings = dict.fromkeys([word] if word[1:].isascii() else [word, reveal(word).text])
        return min(map(self._likeliest, spellings), key=len)

    def _likeliest(self, word: str) -> tuple[int, ...]:
        number, odds = self._numbers.get, self._log_odds
        best: list[tuple[float, int, int]] = [(0.0, 0, START)]  # total, start, piece
        for end, letter in enumerate(word, 1):
            piece = number(letter, UNKNOWN)
            choice = best[-1][0] + odds[piece], end - 1, piece
            for start in range(max(0, end - _LONGEST_PIECE), end - 1):
                if (piece := number(word[start:end], UNKNOWN)) != UNKNOWN:
                    other = best[start][0] + odds[piece], start, piece
                    choice = other if other > choice else choice
            best.append(choice)
        pieces, end = [], len(word)
        while end:
            _, end, piece = best[end]
            pieces.append(piece)
        return tuple(reversed(pieces))
