"""Fetches a task's photo from the one Label Studio that the server's owner named, and from nowhere else."""

import asyncio
import base64
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache

import httpx

from phrasebox.errors import PhraseboxError
from phrasebox.files import reading

_SECONDS = 20
_MAX_REDIRECTS = 3
_BUCKETS = ("s3://", "gs://", "azure-blob://")
# Anyone who can import a task chooses its URL, so the owner's token must not open the rest of the API for it.
_FILE_ROUTES = re.compile(r"(data|storage-data|static)/|(tasks|projects)/\d+/(resolve|presign)/?$")
_trusted_certificates = cache(ssl.create_default_context)


def base_url(address: str) -> httpx.URL:
    """It ends in a slash. The error does not repeat the address, which may hold a password."""
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(address.rstrip("/") + "/")
        has_more = url.userinfo or url.query or url.fragment
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16 and not has_more:
            return url
    raise PhraseboxError("--label-studio takes the address of its home page, such as http://localhost:8080")


class StudioClient:
    """For one batch of tasks, which ends well within the five minutes that an access token lasts."""

    def __init__(self, address: str, max_bytes: float) -> None:
        self._base, self._max_bytes = base_url(address), max_bytes
        # The environment's proxy would see the token. A compressed reply could unpack to any size.
        self._http = httpx.AsyncClient(
            headers={"Accept-Encoding": "identity"}, timeout=None, trust_env=False, verify=_trusted_certificates()
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def sign_in(self, token: str) -> None:
        """A legacy token is sent as it is. A personal access token, which is a JWT, buys a short-lived one."""
        if "." not in token:
            self._http.headers["Authorization"] = f"Token {token}"
            return
        async with self._exchange():
            reply = await self._http.post(self._base.join("api/token/refresh/"), json={"refresh": token})
        _check_status(reply)
        with reading("Label Studio's reply to the token"):
            self._http.headers["Authorization"] = f"Bearer {reply.json()['access']}"

    async def photo(self, source: str, task_id: int) -> bytes:
        """`source` is what the task's data holds."""
        async with self._exchange():
            url = self._url_of(source, task_id)
            for _ in range(1 + _MAX_REDIRECTS):
                self._check_allowed(url)
                async with self._http.stream("GET", url) as reply:
                    if not reply.has_redirect_location:
                        return await self._content(reply)
                    url = url.join(reply.headers["Location"])
        raise PhraseboxError("Label Studio redirects too many times")

    def _url_of(self, source: str, task_id: int) -> httpx.URL:
        """Label Studio sends a backend the names of stored files, where it gives its own editor these routes."""
        if source.startswith(_BUCKETS):
            name = base64.urlsafe_b64encode(source.encode()).decode()
            return self._base.join(f"tasks/{task_id}/resolve/").copy_set_param("fileuri", name)
        if source.startswith("upload/"):
            return self._base.join("storage-data/uploaded/").copy_set_param("filepath", source)
        return self._base.join(source)

    def _check_allowed(self, url: httpx.URL) -> None:
        """The message leaves out the query, which may hold a signature."""
        base = self._base
        if (url.scheme, url.userinfo, url.host, url.port) != (base.scheme, b"", base.host, base.port):
            origin = f"{url.scheme}://{url.netloc.decode()}"
            raise PhraseboxError(f"its photo is at {origin!r:.100}, and photos are fetched only from {base}")
        is_inside = url.path.startswith(base.path) and ".." not in url.path.split("/")
        if not (is_inside and _FILE_ROUTES.match(url.path, len(base.path))):
            raise PhraseboxError(f"{url.path!r:.100} is not among the files of the Label Studio at {base}")

    async def _content(self, reply: httpx.Response) -> bytes:
        _check_status(reply)
        content = bytearray()
        async for chunk in reply.aiter_raw():
            content += chunk
            if len(content) > self._max_bytes:
                raise PhraseboxError(f"its photo is over the limit of {self._max_bytes / 1e6:g} MB")
        return bytes(content)

    @asynccontextmanager
    async def _exchange(self) -> AsyncIterator[None]:
        """One deadline for all of it: httpx's own starts again with each byte that arrives."""
        try:
            async with asyncio.timeout(_SECONDS):
                yield
        except TimeoutError:
            raise PhraseboxError(f"{self._base} did not answer within {_SECONDS} seconds") from None
        except (httpx.InvalidURL, ValueError):
            raise PhraseboxError("its photo's address is not a URL") from None
        except httpx.HTTPError as error:
            raise PhraseboxError(f"cannot reach {self._base}: {error}") from None


def _check_status(reply: httpx.Response) -> None:
    if not reply.is_success:
        hint = "; check --label-studio-token" if reply.status_code == 401 else ""
        raise PhraseboxError(f"Label Studio answered {reply.status_code} for {reply.url.path!r:.100}{hint}")
