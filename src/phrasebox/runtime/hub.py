"""Pre-trained files, from the Hugging Face hub or a local folder, checked against known hashes."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.runtime.checksums import sha256_of

_CREDENTIALS = re.compile(r"[^\s/]+@")


@dataclass(frozen=True)
class HubModel:
    name: str
    revision: str
    sha256: Mapping[str, str]

    @property
    def pinned_name(self) -> str:
        return f"{self.name}@{self.revision}"

    def file(self, filename: str) -> Path:
        """The local path of one of the model's files. The network is used only if no copy is at hand."""
        if folder := os.environ.get("PHRASEBOX_WEIGHTS"):
            path = Path(folder).expanduser() / self.name.split("/")[-1] / filename
            if not path.is_file():
                raise SetupError(f"{path}: missing; PHRASEBOX_WEIGHTS must hold this file of {self.name}")
        else:
            path = self._download(filename)
        if _sha256(path, path.stat().st_mtime_ns) != self.sha256[filename]:
            raise SetupError(f"{path.resolve()}: not the known {filename} of {self.name}; delete it and try again")
        return path

    def _download(self, filename: str) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            # Given a commit hash, the client answers from its cache without a request.
            return Path(hf_hub_download(self.name, filename, revision=self.revision))
        except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
            raise SetupError(
                f"cannot download {filename} of {self.name} ({failure_cause(error)}). Run `phrasebox download` once "
                "with a network, set HF_ENDPOINT to a mirror, or set PHRASEBOX_WEIGHTS to a folder that holds the model"
            ) from None


def failure_cause(error: BaseException) -> str:
    """The client reports every failure as a file that is not in its cache, with the real one behind it."""
    import ssl
    import urllib.request

    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "it is not cached, and HF_HUB_OFFLINE is set"
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    statuses = (getattr(getattr(link, "response", None), "status_code", None) for link in chain)
    root = chain[-1]
    if status := next(filter(None, statuses), None):
        cause = f"HTTP {status}"
    elif tls := next((link for link in chain if isinstance(link, ssl.SSLError)), None):
        cause = f"TLS failed: {tls.strerror or tls}; SSL_CERT_FILE names the certificates of a private authority"
    elif isinstance(root, OSError) and root.filename:
        return f"{root.filename}: {root.strerror}"
    else:
        cause = getattr(root, "strerror", None) or f"{type(root).__name__}: {' '.join(str(root).split())[:200]}"
    endpoint = urllib.parse.urlsplit(constants.ENDPOINT)
    proxies = urllib.request.getproxies()
    proxy = proxies.get(endpoint.scheme) or proxies.get("all")
    route = f" through the proxy {proxy}" if proxy and not urllib.request.proxy_bypass(endpoint.netloc) else ""
    return _CREDENTIALS.sub("", f"{constants.ENDPOINT}{route}: {cause}")


@cache
def _sha256(path: Path, _modified: int) -> str:
    return sha256_of(path)


OWLVIT = HubModel(
    "google/owlvit-base-patch32",
    "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    {
        "model.safetensors": "4dbe0399f0b7d7c8dddf1535a98769cc30743bebc877aea681998c8d984ce52b",
        "vocab.json": "e089ad92ba36837a0d31433e555c8f45fe601ab5c221d4f607ded32d9f7a4349",
        "merges.txt": "9fd691f7c8039210e0fced15865466c65820d09b63988b0174bfe25de299051a",
    },
)
MINILM = HubModel(
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    {
        "model.safetensors": "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        "tokenizer.json": "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    },
)
DINOV2 = HubModel(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    {"model.safetensors": "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"},
)

SIGLIP = HubModel(
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    {
        "model.safetensors": "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        "tokenizer.json": "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
    },
)

KEY = "encoders"
"""The key in a folder's settings file under which it names its encoders."""
REGIONS, WORDS, DETAIL, EMBEDDINGS = "regions", "words", "detail", "embeddings"
_IN_USE = {
    REGIONS: OWLVIT.pinned_name,
    WORDS: MINILM.pinned_name,
    DETAIL: DINOV2.pinned_name,
    EMBEDDINGS: SIGLIP.pinned_name,
}
# Assumed for a stored folder that names no encoders. Do not update these when an encoder is replaced.
_UNNAMED = {
    REGIONS: "google/owlvit-base-patch32@cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    WORDS: "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    DETAIL: "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
}


def encoder_names(roles: Iterable[str]) -> dict[str, str]:
    return {role: _IN_USE[role] for role in roles}


def check_encoders(header: Mapping[str, Any], roles_if_unnamed: Iterable[str] = (REGIONS, WORDS)) -> None:
    """Refuse a model that was fitted on other encoders, on whose features it would give confident nonsense.

    `header` is its folder's settings file. An encoder goes by its hub weights, whatever the speed and precision.
    """
    fitted_on = header.get(KEY, {role: _UNNAMED[role] for role in roles_if_unnamed})
    for role, name in fitted_on.items():
        if name != _IN_USE.get(role):
            raise PhraseboxError(
                f"was fitted on another encoder, {name}, and this phrasebox has {_IN_USE.get(role, 'none such')}; "
                "teach or train it again, or use the phrasebox that made it"
            )
