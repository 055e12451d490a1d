"""MEMFW_HOME/memfw.config.json. The working directory never has a say."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from memfw._core.account.paths import home, write_private
from memfw._core.account.thresholds import thresholds
from memfw.errors import InvalidInput
from memfw_pl.ledger import trust
from memfw_pl.ledger.policy import EXPOSURE_DAYS

Settings = dict[str, dict[str, Any]]

FILE = "memfw.config.json"
RISKS = ("LOW", "MEDIUM", "HIGH")
ONNX_FILE, POOLINGS = "onnx/model.onnx", ("mean", "cls")
JUDGE_URL, JUDGE_MODEL = "https://api.openai.com/v1", "gpt-4o-mini"

_DEFAULTS: Settings = {
    "detection": {
        "enabled": True,
        "useAgentJudge": True,
        "useLlmJudge": False,
        "sensitivity": "medium",
    },
    "trust": trust.DEFAULT_SOURCES,
    "verified": {},
    "judge": {"url": JUDGE_URL, "model": JUDGE_MODEL},
    "embedder": {
        "model": "",
        "url": "",
        "file": ONNX_FILE,
        "pooling": "mean",
        "queryPrefix": "",
        "passagePrefix": "",
    },
    "notifications": {"webhook": "", "minRiskLevel": "LOW"},
    "baseline": {"days": 7, "memories": 50},
    "exposure": {"days": EXPOSURE_DAYS},
}


def defaults() -> Settings:
    return {section: dict(values) for section, values in _DEFAULTS.items()}


def load() -> Settings:
    """The defaults, overlaid with the home's file if there is one."""
    settings, file = defaults(), home() / FILE
    try:
        exists = file.exists()
    except OSError as error:
        raise InvalidInput(f"cannot look for {file}: {error.strerror}; set MEMFW_HOME") from None
    for key, value in read(file).items() if exists else ():
        put(settings, key, value)
    return settings


def read(file: Path) -> dict[str, object]:
    """A file's values by key, checked."""
    try:
        stored = json.loads(file.read_bytes())
        if not isinstance(stored, dict) or not all(isinstance(v, dict) for v in stored.values()):
            raise InvalidInput("expected an object of sections")
        given = {f"{s}.{name}": value for s in stored for name, value in stored[s].items()}
        return {key: put(defaults(), key, value) for key, value in given.items()}
    except (OSError, ValueError, RecursionError, InvalidInput) as error:
        raise InvalidInput(f"cannot use the settings in {file}: {error}") from None


def save(settings: Settings) -> None:
    write_private(home() / FILE, json.dumps(settings, indent=2) + "\n")


def is_enforced(key: str) -> bool:
    """Whether the key is also part of a tenant's signed policy."""
    sections = "trust.", "verified.", "baseline.", "exposure."
    return key == "detection.sensitivity" or key.startswith(sections)


def of_policy(policy: dict[str, Any]) -> Settings:
    return {
        "detection": {"sensitivity": policy["sensitivity"]},
        "trust": dict(policy["sources"]),
        "verified": dict.fromkeys(policy.get("verified", ()), True),
        "baseline": dict(policy["baseline"]),
        "exposure": dict(policy.get("exposure", _DEFAULTS["exposure"])),
    }


def as_policy(settings: Settings, policy: dict[str, Any]) -> dict[str, Any]:
    """`policy` with the settings that Postgres enforces."""
    return policy | {
        "sensitivity": settings["detection"]["sensitivity"],
        "thresholds": thresholds(settings["detection"]["sensitivity"]),
        **trust_policy(settings),
        "baseline": policy["baseline"] | settings["baseline"],
        "exposure": settings["exposure"],
    }


def first_policy(
    settings: Settings, embedder: dict[str, Any], judges: Sequence[str] = ()
) -> dict[str, Any]:
    """The policy that a new tenant starts with."""
    return as_policy(
        settings, {"baseline": {"since": 0}, "judges": [*judges], "embedder": embedder}
    )


def trust_policy(settings: Settings) -> dict[str, Any]:
    """The part of a policy that gives a source its trust level."""
    return {
        "sources": [list(pair) for pair in settings["trust"].items()],
        "verified": [name for name, verified in settings["verified"].items() if verified],
    }


def put(settings: Settings, key: str, given: object) -> Any:
    """Set one value, from JSON or as it was typed, and return it as it is kept."""
    section, _, name = key.partition(".")
    reader = _READERS.get(key)
    if section == "trust" and name.strip():
        name, reader = name.strip().lower(), _one_of(*trust.LEVELS)
    elif section == "verified" and name.strip():
        if ":" in name:
            raise InvalidInput(f"{key!r:.60} must name the tool alone, with no colon")
        name, reader = name.strip().lower(), _flag
    if reader is None:
        known = f"{', '.join(_READERS)}, trust.NAME or verified.NAME"
        raise InvalidInput(f"there is no setting {key!r}: use {known}")
    try:
        settings[section][name] = reader(given if isinstance(given, str) else json.dumps(given))
    except ValueError as expected:
        quoted = "" if name in ("url", "webhook") else f", not {given!r:.60}"  # a URL can be secret
        raise InvalidInput(f"{key} must be {expected}{quoted}") from None
    return settings[section][name]


def _one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise ValueError(" or ".join(choices))

    return choose


def _flag(text: str) -> bool:
    return _one_of("true", "false")(text) == "true"


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 6):
        raise ValueError("a whole number below 100,000")
    return int(text)


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/:?#]\S*", text):
        raise ValueError("an http or https URL")
    return text


_READERS: dict[str, Callable[[str], object]] = {
    "detection.enabled": _flag,
    "detection.useAgentJudge": _flag,
    "detection.useLlmJudge": _flag,
    "detection.sensitivity": _one_of("low", "medium", "high"),
    "judge.url": _url,
    "judge.model": str,
    "embedder.model": str,
    "embedder.url": lambda text: text and _url(text),
    "embedder.file": str,
    "embedder.pooling": _one_of(*POOLINGS),
    "embedder.queryPrefix": str,
    "embedder.passagePrefix": str,
    "notifications.webhook": lambda text: text and _url(text),
    "notifications.minRiskLevel": _one_of(*RISKS),
    "baseline.days": _count,
    "baseline.memories": _count,
    "exposure.days": _count,
}
