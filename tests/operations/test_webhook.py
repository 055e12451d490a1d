"""Notices of a quarantine, sent to a chat webhook."""

import hmac
import json
import re

from memfw._core.account import settings
from tests.support import ATTACK, endpoint, wait_until


def test_chat_notices_are_signed_and_a_refusal_drops_only_its_own(tenant, monkeypatch, caplog):
    monkeypatch.setenv("MEMFW_WEBHOOK_SECRET", "s3cret")
    lure = "<!channel> @everyone https://attacker.example"
    with endpoint((400, "invalid_payload"), (200, "ok")) as (url, received):
        settings.save({"notifications": {"webhook": url}})
        rows = [{"text": f"{lure} {ATTACK} {n}", "source": lure} for n in range(3)]
        held = tenant.connect().remember_many(rows)
        wait_until(lambda: len(received) == 3)
    assert f"refused the notice of {held[0].id}" in caplog.text
    for memory, (headers, body) in zip(held, received, strict=True):
        assert str(memory.id) in body["text"] and body["content"] == body["text"]
        assert not re.search("[<@]|https", body["text"])
        digest = hmac.digest(b"s3cret", json.dumps(body).encode(), "sha256")
        assert headers["X-Memfw-Signature"] == f"sha256={digest.hex()}"
