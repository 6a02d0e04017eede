from tests.gateway.openai.conftest import client, served, shared_server  # noqa: F401
