"""Cut a long memory into passages, each short enough for the embedder to read whole.

Any embedder may send its texts elsewhere, so their secrets are masked.
"""

import re
from itertools import pairwise

from memfw._core.masking import masked
from memfw_pl import sentences

MAX_BYTES = 1000
# A paragraph ends its passage once that is this long, so that its topic is not diluted.
MIN_BYTES = 200

# As much of a sentence as is sure to fit: 250 characters are at most MAX_BYTES.
_PIECE = re.compile(r".{1,250}\Z|.{1,249}\s|.{1,250}", re.DOTALL)


def passages(text: str) -> list[str]:
    text = masked(text)  # before the cut, since no rule knows half of a key
    if len(text.encode()) <= MAX_BYTES:
        return [text]
    found = [""]
    starts = [start for start, _ in sentences.spans(text)]
    for piece in (p for at in pairwise([*starts, len(text)]) for p in _PIECE.findall(text, *at)):
        size, last = len(found[-1].encode()), found[-1].rstrip(" \t")
        paragraph_ended = last.endswith(("\n\n", "\n\r\n")) and size >= MIN_BYTES
        if paragraph_ended or size + len(piece.encode()) > MAX_BYTES:
            found.append("")
        found[-1] += piece
    return [passage.strip() for passage in found if passage.strip()]
