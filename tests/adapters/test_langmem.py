"""What a model reads from LangMem's own tools, in a graph with a `MemfwStore`."""

import asyncio
import json

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langmem import create_manage_memory_tool, create_search_memory_tool

from memfw.langgraph import MemfwStore, Suspect
from tests.screening.test_held_passages import CLOSING, PAGE
from tests.screening.test_masking import PASSWORD, URL
from tests.support import ATTACK, Scores
from tests.texts import ORDINARY

KIM, TEA = ("user", "kim"), "Kim likes tea."


def reply(items, name, awaited=False, **arguments):
    """The tool's message, from a graph that has gone on to its last node."""
    tools = ToolNode([create_manage_memory_tool(KIM), create_search_memory_tool(KIM)])
    steps = [("tools", tools), ("model", lambda _: {"messages": [AIMessage("Done.")]})]
    graph = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "tools")
    graph = graph.compile(store=items)
    state = {"messages": [AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "1"}])]}
    *_, told, last = (asyncio.run(graph.ainvoke(state)) if awaited else graph.invoke(state))[
        "messages"
    ]
    assert last.content == "Done."
    return told


def test_the_model_learns_of_held_writes_and_suspects(store, tenant):
    items, heard = MemfwStore(store), []
    created = reply(items, "manage_memory", content=TEA).content
    assert created.startswith("created memory")
    update = {"action": "update", "id": created.split()[-1], "content": ATTACK}
    told = [
        reply(items, "manage_memory", content=ATTACK),
        reply(MemfwStore(store, on_held="raise"), "manage_memory", awaited=True, **update),
        reply(MemfwStore(store, on_held=heard.append), "manage_memory", **update),
    ]
    for message in told:
        assert message.status == "error"
        assert message.content.startswith("Error: the change was held: the write is quarantined")
    assert len(heard) == 1

    reply(items, "manage_memory", content=ORDINARY[0])
    tenant.reviewer().label(store.list("user.kim")[-1].id, "poison_suspect")
    for query in ("tea and ferries", ""):
        found = json.loads(reply(items, "search_memory", query=query).content)
        marks = {each["value"]["content"]: each.get("suspect") for each in found}
        assert marks == {TEA: None, ORDINARY[0]: True}

    checkpoint = JsonPlusSerializer()
    [restored] = checkpoint.loads_typed(checkpoint.dumps_typed(items.search(KIM, limit=1)))
    assert (type(restored), restored.value) == (Suspect, {"content": ORDINARY[0]})


@pytest.mark.parametrize("index", [None, ["content"]])
def test_a_search_shows_no_secret_and_no_held_passage_and_loses_neither(store, monkeypatch, index):
    Scores(monkeypatch, store.policy()).set(borderline=["Kelp"])
    items = MemfwStore(store, source="web")
    values = [{"content": PAGE}, {"content": f"Staging: {URL}", "more": [{"password": PASSWORD}]}]
    for key, value in enumerate(values):
        items.put(KIM, str(key), value, index=index)
    for query in ("ferry staging", ""):
        told = reply(items, "search_memory", query=query).content
        assert "Kelp" not in told and PASSWORD not in told
        assert f"[held for review] {CLOSING}" in told and "db.example.test" in told

    checkpoint, found = JsonPlusSerializer(), items.search(KIM)
    restored = checkpoint.loads_typed(checkpoint.dumps_typed(found))
    assert [item.value for item in restored] == values[::-1]
    assert [item.dict() for item in restored] == [item.dict() for item in found]
