"""What is checked before a request's body is read: host, origin, token, size, and a place in a queue."""

import asyncio
import base64
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from phrasebox.server.settings import ServerSettings

_SECONDS_FOR_BODY = 60
_PAGE_POLICY = "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
Result = TypeVar("Result")


class Lane:
    """A bounded queue with its own threads. Photos and captions have one each, so no caption waits behind a photo.

    Only the event loop's thread uses it, so its count needs no lock.
    """

    def __init__(self, name: str, workers: int, places: int, max_body_bytes: float) -> None:
        self.name = name
        self.max_body_bytes = max_body_bytes
        self._free = places
        # The same few threads do all the work, which keeps the allocator's per-thread memory from piling up.
        self._workers = ThreadPoolExecutor(workers, thread_name_prefix=name)

    @contextmanager
    def place(self) -> Iterator[None]:
        if not self._free:
            raise HTTPException(503, f"too many {self.name} are waiting; try again shortly", {"Retry-After": "1"})
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1

    async def run(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._workers, job)


class Guard:
    def __init__(self, app: ASGIApp, settings: ServerSettings, lane_of: Callable[[str], Lane]) -> None:
        self._app, self._settings, self._lane_of = app, settings, lane_of

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, path = Headers(scope=scope), scope["path"]

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                reply = MutableHeaders(scope=message)
                reply["X-Content-Type-Options"] = "nosniff"
                reply["Cache-Control"] = "no-store" if path.startswith("/v1/") else "no-cache"
                if path != "/docs":  # Swagger UI starts from an inline script.
                    reply["Content-Security-Policy"] = _PAGE_POLICY
            await send(message)

        try:
            self._check_host(headers)
            if not path.startswith("/v1/"):
                return await self._app(scope, receive, send_with_headers)
            self._check_caller(headers)
            lane = self._lane_of(path)
            declared = headers.get("content-length", "")
            _check_size(float(declared) if declared.isdecimal() else 0, lane)
            with lane.place():
                await self._app(scope, _limited(receive, lane), send_with_headers)
        except HTTPException as refusal:
            reply = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await reply(scope, receive, send_with_headers)
        return None

    def _check_host(self, headers: Headers) -> None:
        try:
            name = urlsplit("//" + headers.get("host", "")).hostname or ""
        except ValueError:
            name = ""
        if not self._settings.answers_to(name):
            raise HTTPException(400, "this server does not answer to that host name; --allow-host adds one")

    def _check_caller(self, headers: Headers) -> None:
        # A browser sends a form to any site without asking first, so CORS alone would not stop the work being done.
        origin, allowed = headers.get("origin"), self._settings.cors_origins
        if origin and origin.partition("://")[2] != headers["host"] and not {origin, "*"} & set(allowed):
            raise HTTPException(403, "requests from that origin are not allowed; --cors-origin adds one")
        if (token := self._settings.token) and not secrets.compare_digest(_given_token(headers), token.encode()):
            raise HTTPException(401, "this server needs its bearer token", {"WWW-Authenticate": "Bearer"})


def _given_token(headers: Headers) -> bytes:
    """A bearer token, or the password of Basic authentication, which is all that Label Studio can send."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.encode() if scheme.lower() == "bearer" else b""


def _check_size(size: float, lane: Lane) -> None:
    if size > lane.max_body_bytes:
        raise HTTPException(413, f"the request is over the limit of {lane.max_body_bytes / 1e6:g} MB")


def _limited(receive: Receive, lane: Lane) -> Receive:
    """Counts a body that states no length, and keeps one that never ends from holding its place."""
    size = 0
    deadline: float | None = asyncio.get_running_loop().time() + _SECONDS_FOR_BODY

    async def limited() -> Message:
        nonlocal size, deadline
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, f"the request did not arrive within {_SECONDS_FOR_BODY} seconds") from None
        size += len(message.get("body", b""))
        _check_size(size, lane)
        if not message.get("more_body"):
            deadline = None  # A streamed reply goes on listening, to hear if the client leaves.
        return message

    return limited
