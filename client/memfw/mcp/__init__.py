"""Memory over the Model Context Protocol. The model chooses texts, queries and ids, and no more."""

try:
    import mcp  # noqa: F401
except ImportError as missing:
    raise ImportError("the MCP server needs an extra: pip install '.[mcp]' in a clone") from missing

from memfw.mcp.protocol import server

__all__ = ["server"]
