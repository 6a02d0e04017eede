from tests.gateway.openai.conftest import served, shared_server  # noqa: F401
