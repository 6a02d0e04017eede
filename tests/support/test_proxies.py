from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import UsageError
from omni_ascend.support.proxies import TrustedProxies

PROXIES = TrustedProxies(["10.0.0.0/24", "::1"])


@pytest.mark.parametrize(
    ("peer", "headers", "client"),
    [
        ("192.0.2.1", ["198.51.100.1"], "192.0.2.1"),
        ("10.0.0.1", [], "10.0.0.1"),
        ("10.0.0.1", ["198.51.100.1, 192.0.2.1"], "192.0.2.1"),
        ("10.0.0.1", ["198.51.100.1", "192.0.2.1, 10.0.0.2"], "192.0.2.1"),
        ("::ffff:10.0.0.1", ["::ffff:192.0.2.1"], "192.0.2.1"),
        ("::1", ["192.0.2.1:4711"], "192.0.2.1"),
        ("::1", ["[2001:DB8::1]:4711"], "2001:db8::1"),
        ("10.0.0.1", ["192.0.2.1, unknown"], "10.0.0.1"),
        ("10.0.0.1", ["10.0.0.3, 10.0.0.2"], "10.0.0.3"),
    ],
)
def test_the_client_is_the_nearest_hop_that_is_no_proxy(peer, headers, client):
    assert PROXIES.client(peer, headers) == client


@given(st.text())
def test_what_a_client_writes_changes_nothing(claim):
    assert PROXIES.client("10.0.0.1", [f"{claim}, 192.0.2.1"]) == "192.0.2.1"
    assert ip_address(PROXIES.client("10.0.0.1", [claim]))


@pytest.mark.parametrize("written", ["nginx", "*", "10.0.0.0/33", "fe80::1%a\n bind :80"])
def test_a_proxy_is_an_address_or_a_network(written):
    with pytest.raises(UsageError, match="--trusted-proxy"):
        TrustedProxies([written])
