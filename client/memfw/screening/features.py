"""A window as the classifier's inputs. Training uses these same functions."""

import functools
import math
import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

from memfw_pl.screen.deobfuscation import reveal

Indices = NDArray[np.int64]

BUCKETS = 2**17
LONGEST_NGRAM = 5
MAX_PIECES = 160
LONGEST_PIECE = 16
START, END, UNKNOWN = range(3)
WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"

_MIX = np.uint64(0x9E3779B97F4A7C15)
_QUOTES = str.maketrans("‘’“”", "''\"\"")


def fold(window: str) -> str:
    """Revealed and in lower case, so that neither disguise nor case changes a score."""
    text = unicodedata.normalize("NFC", reveal(window).text)
    return " ".join(text.translate(_QUOTES).lower().split())


def ngrams(folded: str) -> Indices:
    """The distinct buckets of the character n-grams, with every number alike."""
    text = f" {re.sub(r'[0-9]{2,}', '00', folded)} "
    codes = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
    hashes = [codes * _MIX]
    for length in range(1, LONGEST_NGRAM):
        hashes.append((hashes[-1][:-1] + codes[length:]) * _MIX)
    return np.unique((np.concatenate(hashes) >> np.uint64(40)).astype(np.int64) % BUCKETS)


class Vocabulary:
    """A SentencePiece unigram model. The tokenizers package takes half a second to load one."""

    def __init__(self, pieces: list[str], log_odds: list[float]) -> None:
        self._numbers = dict(zip(pieces, range(len(pieces)), strict=True))
        self._log_odds = log_odds
        self._word = functools.lru_cache(maxsize=2**14)(self._likeliest)

    def encode(self, folded: str) -> list[int]:
        pieces = [piece for word in folded.split() for piece in self._word(WORD_START + word)]
        if len(pieces) > MAX_PIECES:
            pieces[MAX_PIECES // 2 : -MAX_PIECES // 2] = []
        return [START, *pieces, END]

    def _likeliest(self, word: str) -> tuple[int, ...]:
        best: list[tuple[float, int, int]] = [(0.0, 0, START)]  # total, start, piece
        for end in range(1, len(word) + 1):
            choice = (-math.inf, 0, UNKNOWN)
            for start in range(max(0, end - LONGEST_PIECE), end):
                piece = self._numbers.get(word[start:end], UNKNOWN)
                if piece != UNKNOWN or start == end - 1:
                    choice = max(choice, (best[start][0] + self._log_odds[piece], start, piece))
            best.append(choice)
        pieces, end = [], len(word)
        while end:
            _, end, piece = best[end]
            pieces.append(piece)
        return tuple(reversed(pieces))
