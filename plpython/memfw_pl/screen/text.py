"""Which of a write's strings the screen reads."""

import json
import re

from memfw_pl.ledger.content import NAMES
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.limits import strings_in

_LABEL = re.compile(r"[\w.:/-]+", re.ASCII)


def screened_text(content: Json) -> str:
    """All the caller's words, since an agent may be shown any of them."""
    names = [content[name] for name in NAMES if content[name]]
    # A bare label such as "web_fetch" cannot instruct, and would cost every write a window.
    wordy = [name for name in names if len(name) > 16 or not _LABEL.fullmatch(name)]
    extras = [*strings_in(json.loads(content["metadata"])), *wordy]
    return "\n\n".join([content["text"], "\n".join(extras)]) if extras else str(content["text"])
