"""`phrasebox serve`."""

import re
import socket
from pathlib import Path

import click

from phrasebox.cli import options
from phrasebox.errors import PhraseboxError, require_extra
from phrasebox.model import load
from phrasebox.progress import log
from phrasebox.server.settings import ServerSettings
from phrasebox.values.photo import MAX_PIXELS


@click.command()
@click.option("--host", metavar="ADDRESS", default=ServerSettings.host, help="The address to listen on.")
@options.count("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
@click.option(
    "--token", metavar="SECRET", envvar="PHRASEBOX_TOKEN", show_envvar=True, help="Require this bearer token."
)
@options.name("--allow-host", multiple=True, help="A host name that clients use. Repeatable.")
@click.option("--cors-origin", metavar="ORIGIN", multiple=True, help="A web app that may call the API. Repeatable.")
@options.count("--max-upload-mb", default=ServerSettings.max_upload_mb, help="The largest request.")
@options.count(
    "--max-megapixels",
    type=click.IntRange(1, MAX_PIXELS // 10**6),
    default=ServerSettings.max_megapixels,
    help="The largest photo.",
)
@options.count("--cache-mb", default=ServerSettings.cache_mb, help="Memory for uploaded scenes.")
@options.count("--queue", default=ServerSettings.queue, help="Photos in hand at once; more get a 503.")
@options.model
@options.speed
@options.device
@options.threads
@options.phrases
def serve(
    host: str,
    port: int,
    token: str | None,
    allow_host: tuple[str, ...],
    cors_origin: tuple[str, ...],
    max_upload_mb: int,
    max_megapixels: int,
    cache_mb: int,
    queue: int,
    model: str,
    speed: str,
    device: str,
    threads: int | None,
    phrases: Path | None,
) -> None:
    """Serve the HTTP API and a web page. Needs the serve extra."""
    require_extra("serve", "serving")
    import uvicorn

    from phrasebox.server.app import create_app

    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise PhraseboxError("the token must be one or more ASCII characters, without spaces")
    origins = tuple(map(_checked_origin, cors_origin))
    settings = ServerSettings(host, allow_host, origins, token, max_upload_mb, max_megapixels, cache_mb, queue)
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
