"""Who may call the server, and how much they may ask of it."""

import ipaddress
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ServerSettings:
    host: str = "127.0.0.1"
    allowed_hosts: tuple[str, ...] = ()
    cors_origins: tuple[str, ...] = ()
    token: str | None = field(default=None, repr=False)
    max_upload_mb: int = 30
    max_megapixels: int = 64
    cache_mb: int = 512
    queue: int = 8
    """Photos that may be in hand at once: arriving, waiting or being encoded."""
    label_studio: str | None = None
    """The address of the Label Studio that it is an ML backend for."""
    label_studio_token: str | None = field(default=None, repr=False)

    @property
    def is_exposed(self) -> bool:
        return not _is_loopback(self.host)

    def answers_to(self, name: str) -> bool:
        """A hostile page can point a name of its own at this server, but not an address, so names must be listed."""
        listed = {host.lower() for host in (self.host, *self.allowed_hosts)}
        return name in listed or _is_loopback(name) or (self.is_exposed and _address(name) is not None)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return name == "localhost" if address is None else address.is_loopback
