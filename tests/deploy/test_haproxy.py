"""What may enter the config, and what is refused."""

import shutil
import socket
import ssl
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.deploy.haproxy import config
from omni_ascend.deploy.nodes import Address, Node, bind_address, node_address, node_from_status
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.settings import load_settings
from tests.deploy.balancing import CHAT, check_config, scripted_node, start_balancer
from tests.support.environment import free_port, require, run_cli
from tests.support.serving import start_serve

HERE = Address("127.0.0.1", 1)
BIND = Address("127.0.0.1", 2)


def deploy(*arguments):
    return run_cli("deploy", "haproxy", *arguments)


@pytest.mark.parametrize(
    "name", ["", "a b", "a\n", "a\n  bind :80", "a#", "${HOME}", "-a", "a/b", "é", "a" * 64, 7]
)
def test_a_hostile_node_name_is_refused(name):
    with pytest.raises(OmniError, match="name"):
        node_from_status(HERE, {"node": name, "engines": [{}]})


@pytest.mark.parametrize("engines", [[], None, 3, "many", {"a": 1}])
def test_a_status_without_engines_is_refused(engines):
    with pytest.raises(OmniError, match="engines"):
        node_from_status(HERE, {"node": "a", "engines": engines})


NAMES = st.from_regex(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", fullmatch=True)


@settings(max_examples=20)
@given(st.sets(NAMES | st.sampled_from(["if", "check", "known", "1", "a", "A"]), min_size=1))
def test_every_name_that_serve_allows_makes_a_valid_config(names):
    nodes = [node_from_status(HERE, {"node": name, "engines": [{}]}) for name in sorted(names)]
    check_config(config(nodes, BIND, load_settings({"max_queue": 0, "max_wait": 1e9})))


@pytest.mark.parametrize(
    ("written", "address"),
    [
        ("npu-1.lan:28099", Address("npu-1.lan", 28099)),
        ("ws://10.0.0.1:9/backend", Address("10.0.0.1", 9)),
        ("https://NPU.example/v1/", Address("npu.example", 443, secure=True)),
        ("http://[fd00::1]", Address("fd00::1", 80)),
    ],
)
def test_node_addresses(written, address):
    assert node_address(written) == address


@pytest.mark.parametrize(
    "written",
    ["", "ftp://a", "a:99999", "a:1/prefix", "u:secret@a:1", "a b:1", "${X}:1", "[::1%a b]:1"],
)
def test_a_wrong_node_address_is_refused(written):
    with pytest.raises(UsageError) as refused:
        node_address(written)
    assert "secret" not in str(refused.value)


@pytest.mark.parametrize("written", ["*:80", ":80", "0.0.0.0:80", "[::]:80", "localhost:80"])
def test_bind_addresses(written):
    check_config(config([Node("a", HERE, 1)], bind_address(written), load_settings()))


@pytest.mark.parametrize(
    "written", ["", "80", "a", "a:0", "a:65536", "::1:80", ":80\n", ":80 ssl", "1.2.3.999:80"]
)
def test_a_wrong_bind_address_is_refused(written):
    with pytest.raises(UsageError, match="--bind"):
        bind_address(written)


@given(st.text(st.sampled_from("a1.:[]%@/ \n#$'\"\\*,-"), max_size=12))
def test_no_address_adds_a_word_to_the_config(text):
    for read in (bind_address, node_address):
        try:
            address = read(f"{text}:80")
        except UsageError:
            continue
        assert set(str(address)) <= set("a0123456789.:[]-")


def test_the_balancer_may_not_be_its_own_node():
    with pytest.raises(UsageError, match="where the node a listens"):
        config([Node("a", HERE, 1)], Address("0.0.0.0", HERE.port), load_settings())


def test_failures_name_the_node_and_print_no_config():
    absent = f"http://127.0.0.1:{free_port()}"
    with scripted_node("twin") as first, scripted_node("twin") as second:
        for other, cause in ((second.url, "both have the node name"), (absent, "Cannot connect")):
            made = deploy("--node", first.url, "--node", other)
            assert (made.returncode, made.stdout) == (1, "")
            assert other in made.stderr and cause in made.stderr


def test_a_host_that_wants_a_key_is_not_called_a_bare_engine(tmp_path):
    with start_serve(tmp_path, "--api-key", "secret") as served:
        made = deploy("--node", served.url)
    assert (made.returncode, made.stdout) == (1, "")
    assert "--api-key" in made.stderr and "bare engine" not in made.stderr


def test_opening_keyless_hosts_to_the_network_warns():
    with scripted_node("a") as node:
        assert "no key" in deploy("--node", node.url, "--bind", "*:80").stderr
        assert deploy("--node", node.url).stderr == ""


def test_an_ipv6_node():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with scripted_node("six", host="::1") as node, start_balancer([node]) as balancer:
        assert balancer.post(CHAT, {}).json() == {"node": "six"}


def test_an_https_node_by_host_name(tmp_path):
    certificate, key = tmp_path / "it's a $CA #1.pem", tmp_path / "key.pem"
    make = [require(shutil.which("openssl"), "openssl"), "req", "-x509", "-nodes", "-newkey"]
    make += ["rsa:2048", "-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*make, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    local = socket.getaddrinfo("localhost", None)[0][4][0]
    with scripted_node("safe", host=local, tls=tls) as node:
        node.url = f"https://localhost:{node.server_port}"
        assert "certificate" in deploy("--node", node.url).stderr
        with start_balancer([node], "--ca-file", certificate) as balancer:
            balancer.wait_for_hosts("safe")
            assert balancer.post(CHAT, {}).json() == {"node": "safe"}
            assert balancer.post("/sessions/safe-0/close", {}).json() == {"node": "safe"}


def test_the_systems_authorities_vouch_for_names_only():
    def secure(host):
        return config([Node("a", Address(host, 1, secure=True), 1)], BIND, load_settings())

    check_config(secure("localhost"))
    with pytest.raises(UsageError, match="--ca-file"):
        secure("127.0.0.1")
