"""ModelScope, Hugging Face and their mirrors: a listing, a token and each file's address."""

import functools
import importlib
import logging
import os
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import requests

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.models.download import network
from omni_ascend.models.download.network import HubFault
from omni_ascend.models.lockfile import Lock, Repository
from omni_ascend.phrases import phrase
from omni_ascend.support.proxy_variables import check_proxy


@dataclass(frozen=True)
class ListedFile:
    size: int
    sha256: str | None
    commit: str | None = None


class Hub(ABC):
    name: str
    token_variable: str
    endpoint: str
    credentials: dict[str, str]

    @abstractmethod
    def url(self, path: str) -> str: ...

    @abstractmethod
    def _list(self) -> dict[str, ListedFile]: ...

    def listing(self) -> dict[str, ListedFile]:
        try:
            return self._list()
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise self._no_listing() from error

    def _no_listing(self) -> HubFault:
        return HubFault(
            phrase(
                "{endpoint} did not answer with a {name} file listing.",
                endpoint=network.host_of(self.endpoint),
                name=self.name,
            ),
            "Check --hub and --endpoint, and whether a proxy or a login page is in the way.",
        )

    def _bearer(self, token: str | None) -> dict[str, str]:
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise UsageError(
                phrase("{token_variable} is not a token.", token_variable=self.token_variable),
                "Copy it again, or unset it.",
            )
        return {"Authorization": f"Bearer {token}"} if token else {}


@functools.cache
def _import_modelscope() -> None:
    """The SDK's logger imports any torch that is installed, and torch imports torch_npu.

    That is slow, and fails in a shell without CANN's libraries. A download needs neither.
    """
    hide_torch = "torch" not in sys.modules
    if hide_torch:
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("modelscope.hub.file_download")
    finally:
        if hide_torch:
            del sys.modules["torch"]


class ModelScope(Hub):
    name = "modelscope"
    token_variable = "MODELSCOPE_API_TOKEN"

    def __init__(self, repository: Repository, endpoint: str | None) -> None:
        _import_modelscope()
        # Only modelscope_hub lists files with their digests and takes a config of ours.
        from modelscope_hub import HubApi
        from modelscope_hub.config import HubConfig

        class Untracked(HubConfig):
            def get_session_id(self) -> str:
                """The SDK would store a tracking id in the user's home and send it along."""
                return "0" * 32

        logging.getLogger("modelscope_hub").setLevel(logging.CRITICAL)
        config = Untracked(endpoint=endpoint and _address(endpoint))
        config.token = (config.token or "").strip() or None
        self.endpoint = _address(config.endpoint or "")
        self.credentials = self._bearer(config.token)
        if config.token:
            self.credentials["Cookie"] = f"m_session_id={config.token}"
        self._repository = repository
        self._client = HubApi(config).legacy
        # The SDK has no switch for redirects, and its token cookie is not bound to a port.
        for session in vars(self._client).values():
            if isinstance(session, requests.Session):
                session.hooks["response"].append(self._stay_on_endpoint)
                network.choose_route(session, self.endpoint)

    def url(self, path: str) -> str:
        from modelscope.hub.file_download import get_file_download_url

        where = self._repository
        return str(get_file_download_url(where.repo, path, where.revision, self.endpoint))

    def _list(self) -> dict[str, ListedFile]:
        from modelscope.hub.errors import HubError

        where = self._repository
        try:
            entries = self._client.list_repo_files(where.repo, "model", where.revision)
        except requests.JSONDecodeError as error:
            raise self._no_listing() from error
        except (HubError, OSError) as error:
            response = getattr(error, "response", None)
            if response is None:
                raise network.describe(error, self.endpoint) from error
            if response.ok:
                raise self._no_listing() from error
            raise network.status_fault(response, self.token_variable, from_hub=True) from error
        return {
            entry["Path"]: ListedFile(
                int(entry["Size"]),
                (entry.get("Sha256") or "").lower() or None,
                entry.get("Revision"),
            )
            for entry in entries
            if entry.get("Type") != "tree"
        }

    def _stay_on_endpoint(self, response: requests.Response, **_: Any) -> None:
        target = urljoin(response.url, response.headers.get("Location", ""))
        if response.is_redirect and not network.same_origin(target, self.endpoint):
            raise HubFault(
                phrase(
                    "{endpoint} redirects its listing to {target}.",
                    endpoint=network.host_of(self.endpoint),
                    target=network.host_of(target),
                ),
                "If you trust that host, give it as --endpoint.",
            )


class HuggingFace(Hub):
    name = "huggingface"
    token_variable = "HF_TOKEN"

    def __init__(self, repository: Repository, endpoint: str | None) -> None:
        self.endpoint = _address(endpoint or os.environ.get("HF_ENDPOINT") or "huggingface.co")
        self.credentials = self._bearer(os.environ.get(self.token_variable))
        self._repo, self._revision = quote(repository.repo), quote(repository.revision, safe="")

    def url(self, path: str) -> str:
        return f"{self.endpoint}/{self._repo}/resolve/{self._revision}/{quote(path)}"

    def _list(self) -> dict[str, ListedFile]:
        tree = f"{self.endpoint}/api/models/{self._repo}/tree/{self._revision}"
        files: dict[str, ListedFile] = {}
        query, asked = "recursive=true", set()
        with requests.Session() as session:
            while query and query not in asked:
                asked.add(query)
                page = f"{tree}?{query}"
                with network.get(session, page, self.endpoint, self.credentials) as response:
                    if not response.ok:
                        raise network.status_fault(response, self.token_variable, from_hub=True)
                    with network.network_faults(tree):
                        _ = response.content
                    for entry in response.json():
                        if entry.get("type") != "directory":
                            large = entry.get("lfs") or {}
                            size = int(large.get("size") or entry["size"])
                            files[entry["path"]] = ListedFile(size, large.get("oid"))
                # A mirror's links name the original host, so only the cursor is taken.
                query = urlsplit(response.links.get("next", {}).get("url", "")).query
        return files


def open_hub(name: str, endpoint: str | None, lock: Lock) -> Hub:
    """Prepare to talk to a hub. Nothing is sent yet, but a bad proxy is found out."""
    if name not in lock.hubs:
        raise OmniError(
            phrase("The lock names no repository on {name}.", name=name), 'Add it under "hubs".'
        )
    kind = ModelScope if name == ModelScope.name else HuggingFace
    hub = kind(lock.hubs[name], endpoint)
    check_proxy(hub.endpoint)
    return hub


def _address(text: str) -> str:
    address = text.strip() if "://" in text else f"https://{text.strip()}"
    try:
        parts = urlsplit(address)
        requests.Request("GET", address).prepare()
        if parts.scheme in ("http", "https") and not (parts.query or parts.fragment):
            return address.rstrip("/")
    except ValueError:
        pass
    raise UsageError(
        phrase("The endpoint {text} is not a web address.", text=text),
        "Write it like https://hf-mirror.com.",
    )
