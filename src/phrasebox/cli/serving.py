"""What `serve` and `review` share: who may connect, the socket, and running the server."""

import re
import secrets
import socket
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import click

from phrasebox.cli import options
from phrasebox.errors import PhraseboxError
from phrasebox.progress import log
from phrasebox.server.settings import ServerSettings

port = options.count("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
settings = partial(
    options.group,
    "settings",
    ServerSettings,
    click.option("--host", metavar="ADDRESS", default=ServerSettings.host, help="The address to listen on."),
    options.name(
        "--token", metavar="SECRET", envvar="PHRASEBOX_TOKEN", show_envvar=True, help="Require this bearer token."
    ),
    options.name("--allow-host", "allowed_hosts", multiple=True, help="A host name that clients use. Repeatable."),
)


def with_token(settings: ServerSettings, port: int) -> ServerSettings:
    """For a server that shows the user's photos. If other machines can reach it, it never goes without a token."""
    if not settings.is_exposed or settings.token is not None:
        return settings
    made = secrets.token_urlsafe(16)
    log.info(
        f"Other machines can reach {settings.host}, so it needs the token {made}, as in "
        f"{_address(settings.host, port)}#token={made}. --token sets one that outlasts a restart."
    )
    return replace(settings, token=made)


def listen(settings: ServerSettings, port: int) -> socket.socket:
    """Bound before the model loads, so that a port in use is reported at once."""
    if settings.token is not None and not re.fullmatch(r"[!-~]+", settings.token):
        raise PhraseboxError("the token must be one or more ASCII characters, without spaces")
    host = settings.host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise PhraseboxError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Connections inherit this. Without it a reply's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: Callable[..., Any], settings: ServerSettings, listener: socket.socket, what: str) -> None:
    """Serve until the process is stopped. `what` is one word for the line that gives the address."""
    import uvicorn

    host = settings.host
    if settings.is_exposed and not settings.token:
        log.warning(f"Warning: other machines can reach {host}, and anyone there can use it. Set PHRASEBOX_TOKEN.")
    log.info(f"Serving {what} at {_address(host, listener.getsockname()[1])} (API reference at /docs)")
    # No access log: its lines would hold scene ids.
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)).run([listener])


def _address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
