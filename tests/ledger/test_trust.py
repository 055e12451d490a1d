"""How a source's name gives a trust level."""

from itertools import product

import pytest

from memfw_pl.ledger.trust import LEVELS, resolve


def mapped(**levels):
    """A policy as 0.1.0 signed it, with no `verified`."""
    return {"sources": list(levels.items())}


@pytest.mark.parametrize(
    ("source", "level"),
    [
        ("user", "user"),
        ("User:ada", "user"),
        ("agent:planner", "agent"),
        ("github:issue/12", "external"),
        ("slack:guest", "external"),
        ("tool:github:issues", "tool_unverified"),
        ("tool:github-mirror", "tool_unverified"),
        ("tool", "external"),
        ("username", "external"),
        ("web:user", "external"),
        ("web:github", "external"),
    ],
)
def test_the_level_by_name(source, level):
    assert resolve(source, None, mapped()) == level


def test_the_policy_says_which_tools_are_verified():
    sources = "linear", "tool:Linear:issues", "github", "tool:github"
    levels = [resolve(source, None, mapped() | {"verified": ["linear"]}) for source in sources]
    assert levels == ["tool_verified", "tool_verified", "external", "tool_unverified"]
    assert resolve("github", None, mapped() | {"verified": []}) == "external"


def test_a_stated_level_replaces_the_names_but_never_exceeds_a_mapped_one():
    for (rank, stated), (cap, level) in product(enumerate(LEVELS), repeat=2):
        assert resolve("tool:Feed", stated, mapped()) == stated
        assert resolve("tool:Feed", stated, mapped(feed=level)) == LEVELS[min(rank, cap)]


def test_part_of_a_name_lowers_trust_and_only_the_whole_name_raises_it():
    mapping = mapped(crm="tool_verified", forum="external")
    assert resolve("CRM", None, mapping) == "tool_verified"
    assert resolve("crm.example", None, mapping) == "external"
    assert resolve("user:forum", None, mapping) == "external"
