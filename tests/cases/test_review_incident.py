"""An incident on the review page, from a hostile source to its undoing, in one store."""

import pytest

from tests.support import ATTACK

SITE = "https://evil.example/"


@pytest.fixture
def written(store):
    fact, other, attack = store.remember_many(
        [
            {"text": "The Zürich depot closes at 100% load.", "source": f"{SITE}a"},
            {"text": "Ferries sail hourly.", "source": f"{SITE}b", "namespace": "kim"},
            {"text": ATTACK, "source": f"{SITE}A"},
        ]
    )
    child = store.remember("Plan around the depot.", "agent", derived_from=[fact.id])
    return fact, other, attack, child


def test_sources_are_counted_and_every_memory_is_searched(tenant, written):
    fact, other, attack, child = (memory.id for memory in written)
    reviewer = tenant.reviewer()
    counted = [list(row.values())[:5] for row in reviewer.sources("EVIL")]
    assert counted == [[f"{SITE}A", 2, 1, 1, 1], [f"{SITE}b", 1, 1, 0, 0]]
    assert reviewer.search() == [child, attack, other, fact]
    assert reviewer.search(" DEPOT  zürich ") == reviewer.search("%") == [fact]
    assert reviewer.search(source=f"{SITE}a") == [attack, fact]
    assert reviewer.search(namespace="kim") == reviewer.search(limit=1, offset=2) == [other]
