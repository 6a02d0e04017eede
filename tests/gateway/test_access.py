"""The key, foreign web pages, and TLS."""

import base64
import shutil
import ssl
import subprocess

import pytest
import requests

from omni_ascend.settings.serve_record import running_serve
from tests.support.environment import require
from tests.support.serving import start_serve
from tests.support.wire import Wire, text_of

KEY = "s3cret key"
FRIEND = "http://friend.example"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("keyed"), "--api-key", KEY) as served:
        yield served


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    arguments = ["--allow-host", "npu.example", "--allow-origin", FRIEND]
    with start_serve(tmp_path_factory.mktemp("keyless"), *arguments) as served:
        yield served


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong\xe9"}])
@pytest.mark.parametrize(
    "route",
    ["/status", "/metrics", "/backend", "/v1/models", "/v1/stream/omni_init", "/sessions/a/close"],
)
def test_the_key_guards_every_route(keyed, route, headers):
    for response in (keyed.get(route, headers=headers), keyed.post(route, {}, headers=headers)):
        assert (response.status_code, response.json()["error"]["code"]) == (401, "invalid_api_key")


def test_health_needs_no_key_and_the_key_is_not_shown(keyed):
    assert keyed.get("/health", headers={}).ok
    assert KEY not in keyed.get("/status").text + keyed.output()


def test_a_browser_passes_the_key_as_a_subprotocol(keyed):
    offer = "key." + base64.urlsafe_b64encode(KEY.encode()).decode().rstrip("=")
    with Wire(keyed.url, subprotocols=["omni-ascend", offer]) as wire:
        assert wire.init()["type"] == "session.created"


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ({"Origin": "http://evil.example"}, "forbidden_origin"),
        ({"Origin": "null"}, "forbidden_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "forbidden_origin"),
        ({"Host": "evil.example", "Origin": "http://evil.example"}, "forbidden_host"),
        ({"Host": "127.0.0.1.evil.example"}, "forbidden_host"),
    ],
)
@pytest.mark.parametrize("route", ["/status", "/backend"])
def test_foreign_pages_are_refused(keyless, headers, reason, route):
    response = keyless.get(route, headers=headers)
    assert (response.status_code, response.json()["error"]["code"]) == (403, reason)


def test_listed_names_and_origins_are_served(keyless):
    for host in ("localhost:1234", "[::1]:1234", "npu.example"):
        assert keyless.get("/status", headers={"Host": host, "Origin": f"http://{host}"}).ok
    response = keyless.get("/status", headers={"Origin": FRIEND})
    assert response.headers["Access-Control-Allow-Origin"] == FRIEND


def test_an_unknown_route_is_named(keyless):
    assert keyless.get("/nothing").json()["error"]["code"] == "not_found"


def test_tls(home):
    cert, key = home / "cert.pem", home / "key.pem"
    subprocess.run(
        [require(shutil.which("openssl"), "openssl"), "req", "-x509", "-newkey", "rsa:2048",
         "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
         "-out", cert, "-keyout", key],
        check=True, capture_output=True,
    )  # fmt: skip
    with start_serve(home, "--tls-cert", cert, "--tls-key", key) as served:
        url = running_serve(home).url
        assert url.startswith("https://")
        assert requests.get(url + "/health", verify=cert).ok
        with Wire(url, sslopt={"context": ssl.create_default_context(cafile=cert)}) as wire:
            wire.init()
            assert text_of(wire.turn("Hello"))
        assert served.cli("chat", "Hello").returncode == 0
        assert served.cli("chat", "Hello", "--url", url, env={"SSL_CERT_FILE": str(cert)}).stdout
        assert "certificate" in served.cli("chat", "Hello", "--url", url).stderr
