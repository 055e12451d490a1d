"""One use of each library whose range is wide. `run` repeats this on the lowest versions."""

import asyncio
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from memfw.langgraph import MemfwStore
from memfw.models.embedders import minilm
from tests.support import ATTACK


def test_the_tokenizer_neither_pads_nor_truncates_at_its_own_length():
    tokenize, _, _ = minilm()._model._loaded
    assert tokenize("Hello world")["input_ids"] == [101, 7592, 2088, 102]
    assert len(tokenize("tea " * 400)["input_ids"]) == 402


def test_the_adapters_share_a_screened_store(tenant, store):
    async def over_mcp():
        launch = StdioServerParameters(
            command=sys.executable,
            args=["-m", "memfw", "mcp"],
            env=os.environ | {"MEMFW_CREDENTIALS": str(tenant.folder)},
        )
        async with stdio_client(launch, sys.__stderr__) as pipes, ClientSession(*pipes) as session:
            await session.initialize()
            for text in ("Kim likes green tea.", ATTACK):
                await session.call_tool("remember", {"text": text})
            return (await session.call_tool("recall", {"query": "tea"})).content[0].text

    recalled = asyncio.run(over_mcp())
    assert "Kim likes green tea." in recalled
    assert ATTACK not in recalled
    graph = MemfwStore(store)
    graph.put(("people",), "sam", {"text": "Sam cooks."})
    assert graph.get(("people",), "sam").value == {"text": "Sam cooks."}
    assert tenant.cli("verify").exit_code == 0
