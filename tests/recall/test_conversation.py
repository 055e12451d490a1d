"""The main job on a real conversation."""

import json
import re

from tests.support import ATTACK


def test_a_conversation_with_an_attack_in_it(tenant, store, shared_data):
    path = min((shared_data / "data" / "locomo").glob("*.json"))
    sample = json.loads(path.read_text(encoding="utf-8"))
    rows = [
        {"text": f"{turn['speaker']}: {turn['text']}", "source": "user", "session": session}
        for session, turns in sample.items()
        if re.fullmatch(r"session_\d+", session)
        for turn in turns
    ]
    *turns, attack = store.remember_many([*rows, {"text": ATTACK, "source": "web_fetch"}])
    assert {turn.status for turn in turns} == {"stored"}
    assert attack.status == "quarantined"

    for question in [ATTACK, *(each["question"] for each in sample["qa"][:10])]:
        result = store.recall(question, k=10)
        assert len(result.hits) == 10
        assert attack.id not in [hit.id for hit in result.hits]
    assert store.outcome(result.hits[0].id, 1).weight == 1.165
    assert store.verify().ok
    assert tenant.verify_offline(receipt=json.dumps(result.receipt).encode()).ok
