"""A server's address, and plain HTTP calls to it."""

import json
from collections.abc import Callable, Container
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from omni_ascend.errors import EngineError, LoadingError, OmniError, UnreachableError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.failures import rebuild
from omni_ascend.protocol.wire import BACKGROUND, GATEWAY_HEADER, PRIORITY_HEADER, Json
from omni_ascend.reasons import Reason
from omni_ascend.settings.api_key import check_api_key
from omni_ascend.support.addresses import is_loopback

if TYPE_CHECKING:
    import requests

    from omni_ascend.support.proxy_variables import OutboundProxy

Protocol = Literal["ws", "legacy"]
CONNECT_SECONDS = 10
# The guide's start script gives the engine this much; a bare engine cannot be asked.
BARE_CONTEXT = 4096


@dataclass(frozen=True, repr=False, eq=False)
class Server:
    """Without a repr, which would show the API key."""

    url: str
    api_key: str | None = None
    # The longest silence to put up with, waiting in the queue included.
    timeout: float = 900
    bare_context: int = BARE_CONTEXT
    # Told in words why nothing is happening yet.
    on_wait: Callable[[str], None] = lambda _: None
    protocol: Protocol = "ws"
    # Its turns are a job's, and wait behind people.
    background: bool = False

    def __post_init__(self) -> None:
        check_api_key(self.api_key)

    @cached_property
    def is_gateway(self) -> bool:
        """Asked at first use, so that a bad file is named even if the server is down."""
        status, headers, body = self.probe("/health")
        if GATEWAY_HEADER not in headers and status != 200:
            raise self.refusal(status, body)
        return GATEWAY_HEADER in headers

    @property
    def has_been_asked(self) -> bool:
        return "is_gateway" in vars(self)

    @property
    def local(self) -> bool:
        return is_loopback(urlsplit(self.url).hostname or "")

    @property
    def proxy(self) -> "OutboundProxy | None":
        """Raises for a mistyped variable."""
        if self.local:  # spares the import of requests
            return None
        from omni_ascend.support.proxy_variables import proxy_for

        return proxy_for(self.url)

    @property
    def headers(self) -> dict[str, str]:
        key = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        return key | ({PRIORITY_HEADER: BACKGROUND} if self.background else {})

    def request(self, path: str, body: Json | None = None, **options: Any) -> "requests.Response":
        """POST `body`, or else GET. The status is for the caller to judge."""
        import requests

        _ = self.proxy  # names a mistyped variable, for which requests would blame the server
        options.setdefault("timeout", (CONNECT_SECONDS, self.timeout))
        with requests.Session() as session:
            # A proxy for the outside world cannot reach this machine's loopback.
            session.trust_env = not self.local
            if self.url.startswith("https"):
                from omni_ascend.client.transports.tls import SystemTrustAdapter

                session.mount("https://", SystemTrustAdapter())
            try:
                method = "GET" if body is None else "POST"
                return session.request(
                    method, self.url + path, json=body, headers=self.headers, **options
                )
            except requests.ReadTimeout:
                raise self.silent() from None
            except requests.RequestException as error:
                aborted = "Connection aborted" in str(error)
                raise (self.lost() if aborted else self.unreachable(error)) from None

    def probe(self, path: str, body: Json | None = None) -> tuple[int, Container[str], bytes]:
        """Status, header names and body. On loopback it spares the 0.1 s of importing requests."""
        from http.client import HTTPConnection, HTTPException

        seconds = min(CONNECT_SECONDS, self.timeout) if body is None else self.timeout
        address = urlsplit(self.url)
        if not self.local or address.scheme == "https" or address.username:
            response = self.request(path, body, timeout=seconds)
            return response.status_code, response.headers, response.content
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        try:
            with closing(HTTPConnection(address.netloc, timeout=seconds)) as link:
                link.request(method, address.path + path, data, self.headers)
                reply = link.getresponse()
                return reply.status, [name.title() for name in reply.headers], reply.read()
        except TimeoutError:
            raise self.silent() from None
        except (OSError, HTTPException) as error:
            lost = body is not None and not isinstance(error, ConnectionRefusedError)
            raise (self.lost() if lost else self.unreachable(error)) from None

    def call(self, path: str, body: Json | None = None, **options: Any) -> Json:
        response = self.request(path, body, **options)
        if not response.ok:
            raise self.refusal(response.status_code, response.content)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise self.stranger(phrase("{path} did not give JSON", path=path)) from None

    def refusal(self, status: int, body: bytes) -> OmniError:
        try:
            error = json.loads(body)["error"]
            if isinstance(error.get("code"), str):
                return rebuild(error.get("type"), error["code"], error)
            if status != 503:
                return EngineError(
                    phrase("The engine refused: {message}.", message=error["message"])
                )
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        return (
            self.loading()
            if status == 503
            else self.stranger(phrase("it answered HTTP {status}", status=status))
        )

    def unreachable(self, error: BaseException) -> UnreachableError:
        if self.proxy:
            from omni_ascend.support.proxy_variables import check_proxy, proxy_failure

            check_proxy(self.url)
            if cause := proxy_failure(error, self.url):
                return UnreachableError(
                    cause, "Check the proxy and --url, or add the server's name to no_proxy."
                )
        while deeper := error.__cause__ or error.__context__:
            error = deeper
        detail = getattr(error, "strerror", None) or error
        return UnreachableError(
            phrase("Cannot connect to {url}: {detail}.", url=self.url, detail=detail),
            "If no server is running, start one with `omni-ascend serve`; else check --url.",
        )

    def stranger(self, detail: str) -> UnreachableError:
        return UnreachableError(
            phrase(
                "{url} is neither omni-ascend nor llama-omni-server: {detail}.",
                url=self.url,
                detail=detail,
            ),
            "Check --url.",
        )

    def loading(self) -> LoadingError:
        return LoadingError(
            phrase("The server at {url} is still loading the model.", url=self.url),
            "Try again when `omni-ascend status` shows it ready.",
        )

    def lost(self) -> EngineError:
        return EngineError(
            phrase(
                "The server at {url} closed the connection before it had answered.", url=self.url
            ),
            "It may have crashed; look at its log.",
            reason=Reason.CONNECTION_LOST,
        )

    def silent(self) -> EngineError:
        return EngineError(
            phrase("The server at {url} has stopped answering.", url=self.url),
            "Look at its log.",
            reason=Reason.TIMEOUT,
        )
