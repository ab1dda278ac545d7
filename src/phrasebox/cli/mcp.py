"""`phrasebox mcp`."""

import signal
from pathlib import Path

import click

from phrasebox.cli import options
from phrasebox.errors import require_extra
from phrasebox.mcp.folder import Folder
from phrasebox.progress import log
from phrasebox.runtime.session import Compute


@click.command()
@click.argument("root", metavar="FOLDER", type=options.PATH)
@options.folder("--index", metavar="INDEX", help="An index under FOLDER.  [default: the only one directly in it]")
@options.loader_with_phrases
def mcp(root: Path, index: Path | None, loader: options.Loader) -> None:
    """Give an agent ground, detect and search as MCP tools, on stdio. Needs the mcp extra.

    The tools read only under FOLDER, and write nothing.
    """
    require_extra("mcp", "serving tools to an agent")
    from phrasebox.mcp.server import create_server
    from phrasebox.mcp.tools import Tools

    folder, compute = Folder(root), Compute.choose(loader.device, loader.threads)
    tools = Tools(folder, loader.load(), compute, index.resolve() if index else None)
    log.info(f"Serving the photos under {folder.root} to an MCP client on stdio")
    # After a KeyboardInterrupt the SDK would wait for a line on stdin, and there is nothing to tidy up.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    create_server(tools).run("stdio")
