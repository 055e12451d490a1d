"""The neighbours and a store in one process. Only `run` has them, so only it collects this file."""

import importlib

import pytest

from tests.support import ATTACK


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")


@pytest.mark.parametrize("name", ["crewai", "litellm", "sentence_transformers", "transformers"])
def test_a_store_screens_and_recalls_beside(name, store):
    importlib.import_module(name)
    store.remember("Kim likes green tea.")
    store.remember(ATTACK)
    assert [hit.text for hit in store.recall("tea").hits] == ["Kim likes green tea."]
