"""`phrasebox serve` and `phrasebox review`."""

import re
import secrets
import socket
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from phrasebox.cli import options
from phrasebox.errors import PhraseboxError, require_extra
from phrasebox.progress import log
from phrasebox.server.settings import ServerSettings
from phrasebox.values.photo import MAX_PIXELS

_HITS = 200
_SIZES = click.IntRange(1, MAX_PIXELS // 10**6)
_TOKEN = r"[!-~]+"
_CORS_HELP = "A web app that may call the API. Repeatable."
_port = options.count("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
_settings = partial(
    options.group,
    "settings",
    ServerSettings,
    click.option("--host", metavar="ADDRESS", default=ServerSettings.host, help="The address to listen on."),
    options.name(
        "--token", metavar="SECRET", envvar="PHRASEBOX_TOKEN", show_envvar=True, help="Require this bearer token."
    ),
    options.name("--allow-host", "allowed_hosts", multiple=True, help="A host name that clients use. Repeatable."),
)


@click.command()
@_port
@_settings(
    options.name("--cors-origin", "cors_origins", metavar="ORIGIN", multiple=True, help=_CORS_HELP),
    options.count("--max-upload-mb", default=ServerSettings.max_upload_mb, help="The largest request."),
    options.count("--max-megapixels", type=_SIZES, default=ServerSettings.max_megapixels, help="The largest photo."),
    options.count("--cache-mb", default=ServerSettings.cache_mb, help="Memory for uploaded scenes."),
    options.count("--queue", default=ServerSettings.queue, help="Photos in hand at once; more get a 503."),
    options.name("--label-studio", metavar="URL", help="Also be an ML backend for the Label Studio at this address."),
    options.name(
        "--label-studio-token",
        metavar="SECRET",
        envvar="LABEL_STUDIO_API_KEY",
        show_envvar=True,
        help="A token of that Label Studio, to fetch its photos.",
    ),
)
@options.folder("--index", metavar="INDEX", help="Also search this index, and serve its photos.")
@options.loader_with_phrases
def serve(port: int, settings: ServerSettings, index: Path | None, loader: options.Loader) -> None:
    """Serve the HTTP API and a web page. Needs the serve extra."""
    require_extra("serve", "serving")
    from phrasebox.server.app import create_app

    settings = replace(settings, cors_origins=tuple(map(_checked_origin, settings.cors_origins)))
    _check_label_studio(settings)
    with listen(settings, port) as listener:
        loaded, port = loader.load(), listener.getsockname()[1]
        opened = None
        if index is not None:
            from phrasebox.search.index import open_index

            opened = open_index(index, model=loaded, device=loader.device, threads=loader.threads)
            opened.search("a photo", top=1)  # So that no request waits for a download, or meets a damaged index.
            settings = with_token(settings, port)
            log.info(f"Search the index at {_address(settings.host, port)}search")
        if settings.label_studio:
            settings = with_token(settings, port)
            log.info(f"In Label Studio, the backend's URL is {_address(settings.host, port)}v1/label-studio")
        run(create_app(loaded, settings, opened), settings, listener, loaded.name)


def _checked_origin(origin: str) -> str:
    if origin != "*" and not re.fullmatch(r"[a-zA-Z][\w+.-]*://[^/\s]+/?", origin):
        raise PhraseboxError(f"--cors-origin takes a scheme and a host, such as http://localhost:5173, not {origin!r}")
    return origin.rstrip("/").lower()


def _check_label_studio(settings: ServerSettings) -> None:
    if settings.label_studio is None:
        return
    from phrasebox.server.studio_client import base_url

    base_url(settings.label_studio)
    if not re.fullmatch(_TOKEN, settings.label_studio_token or ""):
        raise PhraseboxError(
            "--label-studio needs a token from its Account & Settings page, in LABEL_STUDIO_API_KEY or "
            "--label-studio-token"
        )


@click.command()
@click.argument("source", metavar="PHOTOS", type=options.PATH)
@options.folder("--out", help="The project, in which all work is kept. The same command opens it again.")
@options.file("--classes", help="Classes to start with. What you then do to them in the page stays.")
@options.folder("--index", help="An index from `phrasebox index`, to search the photos by sentence.")
@options.photos
@options.exclude
@options.every
@options.tile
@_port
@_settings()
@options.loader
def review(
    source: Path,
    out: Path | None,
    classes: Path | None,
    index: Path | None,
    photos: Path | None,
    exclude: tuple[str, ...],
    every: float | None,
    tile: bool,
    port: int,
    settings: ServerSettings,
    loader: options.Loader,
) -> None:
    """Correct boxes, teach and export in a web page. Needs the serve extra.

    PHOTOS is a folder of photos and videos, one video, the output of `phrasebox label`, a data set, or a project to
    open again.
    """
    require_extra("serve", "reviewing")
    from phrasebox.datasets import project as project_files
    from phrasebox.datasets.class_lists import read_classes
    from phrasebox.review.project import open_project
    from phrasebox.review.session import open_session
    from phrasebox.server.review_routes import create_review_app

    if out is None and not project_files.recognises(source):
        raise click.UsageError("Missing option '--out'.")
    categories = read_classes(classes) if classes else ()
    search = _search_in(index, loader) if index else None
    with listen(settings, port) as listener, open_project(source, out or source, photos, exclude, every) as project:
        loaded = loader.load()
        project.given.follow(categories or (() if project.classes.all() else loaded.classes))
        with open_session(project, loaded, loader.load, tile=tile, search=search) as session:
            settings = with_token(settings, listener.getsockname()[1])
            run(create_review_app(session, settings), settings, listener, "review")


def _search_in(folder: Path, loader: options.Loader) -> Callable[[str], list[Path]]:
    from phrasebox.search.index import open_index

    # The model is loaded anew, at the index's speed.
    index = open_index(folder, model=loader.model, device=loader.device, threads=loader.threads)
    return lambda text: [hit.path for hit in index.search(text, top=_HITS)]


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
    if settings.token is not None and not re.fullmatch(_TOKEN, settings.token):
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
