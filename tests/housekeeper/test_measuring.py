"""When the models are loaded, and their work on a batch of writes."""

import os
import threading

from memfw._core.postgres import queries
from memfw.housekeeper import scoring
from memfw.housekeeper.sequencer import Request
from tests.support import Hashing, command, wait_until

ROWS = [{"text": f"Shelf {n} holds the {n}mm bolts."} for n in range(40)]


def test_the_models_go_on_with_later_writes_and_give_what_each_gets_alone(tenant, monkeypatch):
    tenant.connect_alone(timeout=0).remember_many(ROWS)
    housekeeper = tenant.housekeeper()
    rows = housekeeper.database.rows(queries.QUEUE, len(ROWS), tenant.name, None, True)
    models, requests, begun, alone = housekeeper._models, [Request(**row) for row in rows], {}, []
    for request in requests:
        models.begin([request], begun)
        alone += models.measure([request], begun)
    read, seen = scoring._read, []
    monkeypatch.setattr(scoring, "_read", lambda content: seen.append(content) or read(content))
    models.begin(requests, begun := {})
    wait_until(lambda: len(seen) == len(ROWS))
    together = list(models.measure(requests, begun))
    assert [(m.vectors, m.scores) for m in together] == [(m.vectors, m.scores) for m in alone]
    assert len(seen) == len(ROWS)


def test_a_users_embedder_gets_a_batch_in_one_call_in_the_writers_thread(new_tenant):
    calls = []

    class Watched(Hashing):
        def embed(self, texts):
            calls.append((threading.get_ident(), len(texts)))
            return super().embed(texts)

    embedder = Watched()
    store = new_tenant(embedder=embedder).connect(embedder=embedder)
    calls.clear()
    store.remember_many(ROWS)
    assert calls == [(threading.get_ident(), len(ROWS))]


def test_a_recall_with_a_cached_model_loads_neither_the_hubs_client_nor_the_screen(tenant, store):
    store.remember("The bolts are on the top shelf.")
    program = """
import sys
from memfw.cli import main
from memfw.screening import classifier
main(["recall", "bolts"], standalone_mode=False)
print("huggingface_hub.file_download" in sys.modules, classifier._load.cache_info().currsize)
"""
    settings = os.environ | {"MEMFW_CREDENTIALS": str(tenant.folder)}
    found = command("-c", program, program="python", env=settings).stdout
    assert "top shelf" in found
    assert found.endswith("False 0\n")
