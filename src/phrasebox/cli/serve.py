"""`phrasebox serve`."""

import re
import socket
from typing import Annotated

import typer

from phrasebox.cli import options
from phrasebox.errors import PhraseboxError, require_extra
from phrasebox.grounders.loading import DEFAULT_MODEL
from phrasebox.model import load
from phrasebox.progress import log
from phrasebox.server.settings import Settings
from phrasebox.values.photo import MAX_PIXELS


def serve(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = Settings.host,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    token: Annotated[
        str | None, typer.Option(metavar="SECRET", envvar="PHRASEBOX_TOKEN", help="Require this bearer token.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A host name that clients use. Repeatable.")
    ] = None,
    cors_origin: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="A web app that may call the API. Repeatable.")
    ] = None,
    max_upload_mb: Annotated[
        int, typer.Option(metavar="N", min=1, help="The largest request.")
    ] = Settings.max_upload_mb,
    max_megapixels: Annotated[
        int, typer.Option(metavar="N", min=1, max=MAX_PIXELS // 10**6, help="The largest photo.")
    ] = Settings.max_megapixels,
    cache_mb: Annotated[int, typer.Option(metavar="N", min=1, help="Memory for uploaded scenes.")] = Settings.cache_mb,
    queue: Annotated[
        int, typer.Option(metavar="N", min=1, help="Photos in hand at once; more get a 503.")
    ] = Settings.queue,
    model: options.ModelName = DEFAULT_MODEL,
    speed: options.Speed = "balanced",
    device: options.Device = "auto",
    threads: options.Threads = None,
    phrases: options.Phrases = None,
) -> None:
    """Serve the HTTP API and a web page. Needs the serve extra."""
    require_extra("serve", "serving")
    import uvicorn

    from phrasebox.server.app import create_app

    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise PhraseboxError("the token must be one or more ASCII characters, without spaces")
    origins = tuple(map(_checked_origin, cors_origin or ()))
    settings = Settings(host, tuple(allow_host or ()), origins, token, max_upload_mb, max_megapixels, cache_mb, queue)
    with _listen(host, port) as listener:
        loaded = load(model, speed=speed, device=device, threads=threads, phrases=phrases)
        if settings.is_exposed and not token:
            log.warning(f"Warning: other machines can reach {host}, and anyone there can use it. Set PHRASEBOX_TOKEN.")
        shown = f"[{host}]" if ":" in host else host
        log.info(f"Serving {loaded.name} at http://{shown}:{listener.getsockname()[1]}/ (API reference at /docs)")
        # No access log: its lines would hold scene ids.
        config = uvicorn.Config(create_app(loaded, settings), log_level="warning", timeout_graceful_shutdown=5)
        uvicorn.Server(config).run([listener])


def _checked_origin(origin: str) -> str:
    if origin != "*" and not re.fullmatch(r"[a-zA-Z][\w+.-]*://[^/\s]+/?", origin):
        raise PhraseboxError(f"--cors-origin takes a scheme and a host, such as http://localhost:5173, not {origin!r}")
    return origin.rstrip("/").lower()


def _listen(host: str, port: int) -> socket.socket:
    """Bound before the model loads, so that a port in use is reported at once."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise PhraseboxError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Connections inherit this. Without it a reply's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
