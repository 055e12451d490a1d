"""Each adapter's calls beside the bare client's, taking turns on one store."""

import argparse
import os
import statistics
import subprocess
import sys
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, NamedTuple

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

import memfw
from bench import report, stores
from memfw.anthropic import MemoryTool
from memfw.mcp import grants
from memfw.mcp.tools import MIN_RELEVANCE, SOURCE

PASSAGES, QUESTIONS = "passages.jsonl", "questions.jsonl"
WARM_UP = 3
_MCP = ["-m", "memfw", "mcp"]


class Pair(NamedTuple):
    """One job done both ways, each in a namespace of its own. Both take a text."""

    name: str
    adapter: Callable[[str], object]
    bare: Callable[[str], object]
    takes_questions: bool = False


@contextmanager
def mcp_over_stdio(store: memfw.Store) -> Iterator[list[Pair]]:
    arguments = [*_MCP, "--namespace", "stdio"]
    launch = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    with _mcp(store, "stdio", launch) as pairs:
        yield pairs


@contextmanager
def mcp_over_http(store: memfw.Store) -> Iterator[list[Pair]]:
    token, _ = grants.create(grants.Grant(store.tenant, "HTTP"))

    @asynccontextmanager
    async def transport(url: str) -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=120) as http,
            streamable_http_client(url, http_client=http) as streams,
        ):
            yield streams

    command = [sys.executable, *_MCP, "--http", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            with _mcp(store, "HTTP", transport(server.stdout.readline().strip())) as pairs:
                yield pairs
        finally:
            server.terminate()


@contextmanager
def _mcp(store: memfw.Store, way: str, server: Any) -> Iterator[list[Pair]]:
    with start_blocking_portal() as loop, loop.wrap_async_context_manager(Client(server)) as client:

        def call(tool: str, **arguments: str) -> None:
            if (result := loop.call(client.call_tool, tool, arguments)).is_error:
                raise RuntimeError(result.content)

        bare = f"bare {way}"
        yield [
            Pair(
                f"MCP over {way}: remember",
                lambda text: call("remember", text=text),
                lambda text: store.remember(text, SOURCE, "agent", bare),
            ),
            Pair(
                f"MCP over {way}: recall",
                lambda query: call("recall", query=query),
                lambda query: store.recall(query, 5, bare, min_relevance=MIN_RELEVANCE),
                takes_questions=True,
            ),
        ]


@contextmanager
def anthropic_tool(store: memfw.Store) -> Iterator[list[Pair]]:
    tool = MemoryTool(store, "tool")

    def path(text: str) -> str:
        return f"/memories/{zlib.crc32(text.encode())}.md"

    yield [
        Pair(
            "Anthropic's tool: create",
            lambda text: tool.call({"command": "create", "path": path(text), "file_text": text}),
            lambda text: store.remember(text, "agent", namespace="bare tool", key=path(text)),
        ),
        Pair(
            "Anthropic's tool: view",
            lambda text: tool.call({"command": "view", "path": path(text)}),
            lambda text: store.list("bare tool", key=path(text)),
        ),
    ]


ADAPTERS = [mcp_over_stdio, mcp_over_http, anthropic_tool]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=50)
    calls = parser.parse_args().calls
    report.header("Adapters", [PASSAGES, QUESTIONS], stores.models())
    passages = {row["id"]: row["text"] for row in report.records(PASSAGES)}
    asked, each = report.records(QUESTIONS), WARM_UP + calls
    rows = []
    with stores.scratch() as store:
        for place, adapter in enumerate(ADAPTERS):
            # New texts for each adapter, since this process keeps its models' recent results.
            own = asked[place * each : (place + 1) * each]
            notes = [passages[row["gold"][0]][:300] for row in own]
            questions = [row["question"] for row in own]
            with adapter(store) as pairs:
                for pair in pairs:
                    rows.append(_timed(pair, questions if pair.takes_questions else notes))
    report.table([f"Median ms of {calls}", "Adapter", "Bare client", "Ratio"], rows)


def _timed(pair: Pair, texts: list[str]) -> list[str]:
    times = [(report.ms(pair.adapter, text), report.ms(pair.bare, text)) for text in texts]
    return report.ratio(pair.name, *map(statistics.median, zip(*times[WARM_UP:], strict=True)))


if __name__ == "__main__":
    main()
