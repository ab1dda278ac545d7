"""The tools as a server of the official SDK."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ToolAnnotations

from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.mcp.tools import Tools
from phrasebox.progress import log
from phrasebox.version import __version__

Tool = Callable[..., CallToolResult]
_INSTRUCTIONS = "Finds things in the photos of one folder. list_photos and search give the photos' paths."
_READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)


def create_server(tools: Tools) -> MCPServer:
    server = MCPServer("phrasebox", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")
    # In the descriptions, since not every client shows its agent the instructions.
    names = ", ".join(repr(category.name) for category in tools.model.classes)
    taught = {
        "detect": f" Without classes, it finds those that the model was taught: {names}.",
        "search": f" A query may also be one of the classes that the model was taught: {names}.",
    }
    turn = threading.Lock()
    for tool in (tools.list_photos, tools.ground, tools.detect, tools.search):
        description = f"{tool.__doc__}{taught.get(tool.__name__, '') if names else ''}"
        server.add_tool(_guarded(tool, turn), description=description, annotations=_READ_ONLY)
    return server


def _guarded(tool: Tool, turn: threading.Lock) -> Tool:
    """Calls take turns: each uses every core, and a batch of questions on one photo must encode it once."""

    @wraps(tool)
    def call(**arguments: Any) -> CallToolResult:
        try:
            with turn:
                return tool(**arguments)
        except SetupError as error:  # Its message may name the cache, which lies outside the folder.
            log.error(str(error))
            raise ToolError("the server's machine is not ready for this; the server's log says why") from None
        except PhraseboxError as error:  # It may quote a file's name that is not UTF-8.
            raise ToolError(str(error).encode(errors="backslashreplace").decode()) from None

    return call
