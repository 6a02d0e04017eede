"""HTTPS calls trust what the WebSocket trusts: the system's certificates, or SSL_CERT_FILE."""

import ssl
from typing import Any

from requests.adapters import HTTPAdapter


class SystemTrustAdapter(HTTPAdapter):
    """requests adds its own bundle, or REQUESTS_CA_BUNDLE, to the context that it is given."""

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": ssl.create_default_context()}
