"""Programs written against the first release keep working: things may be added, never taken."""

import json
from pathlib import Path

import click
import pytest

from tests.released.surface import breaks, describe, describe_class, describe_command
from tests.support.serving import start_serve

RELEASED = json.loads(Path(__file__).with_name("surface_1.json").read_text())
PAGES = ["/", "/health", "/v1/health", "/status", "/metrics", "/v1/models"]
ACTIONS = [
    "/v1/prompt",
    "/v1/chat/completions",
    "/v1/audio/speech",
    "/v1/audio/transcriptions",
    "/v1/audio/translations",
    "/v1/stream/omni_init",
    "/v1/stream/prefill",
    "/v1/stream/decode",
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("served")) as served:
        yield served


def test_signatures_and_flags():
    assert list(breaks(RELEASED, describe())) == []


@pytest.mark.parametrize("path", PAGES)
def test_get_routes(served, path):
    assert served.get(path).status_code == 200


@pytest.mark.parametrize("path", ACTIONS)
def test_post_routes(served, path):
    assert served.post(path, "not an object").status_code == 400
    assert served.post(f"{path}-unknown", "not an object").status_code == 404


def test_model_route(served):
    name = served.get("/v1/models").json()["data"][0]["id"]
    assert served.get(f"/v1/models/{name}").json()["id"] == name


def test_backend_and_close_routes(served):
    with served.session() as wire:
        assert served.post(f"/sessions/{wire.created['session_id']}/close", {}).status_code == 200


def class_with(**members):
    return {"Thing": describe_class(type("Thing", (), members))}


@pytest.mark.parametrize(
    ("ask", "compatible"),
    [
        (lambda self, text, limit=5, *, speak=False: None, True),
        (lambda self, text="", limit=5: None, True),
        (lambda self, text: None, False),
        (lambda self, words, limit=5: None, False),
        (lambda self, text, limit: None, False),
        (lambda self, text, limit=6: None, False),
        (lambda self, text, *, limit=5: None, False),
        (lambda self, text, /, limit=5: None, False),
        (lambda self, text, speak=False, limit=5: None, False),
        (lambda self, text, limit=5, *, speak: None, False),
        (property(lambda self: None), False),
    ],
)
def test_a_changed_method_is_judged(ask, compatible):
    released = class_with(ask=lambda self, text, limit=5: None)
    today = class_with(ask=ask, added=lambda self, text: None)
    assert any(breaks(released, today)) != compatible


def command_with(*names, **traits):
    return {"run": describe_command(click.Command("run", params=[click.Option(names, **traits)]))}


@pytest.mark.parametrize(
    ("today", "compatible"),
    [
        (command_with("--hub", "-u", type=click.Choice("abc")), True),
        (command_with("--hub", type=click.Choice("a")), False),
        (command_with("--hub", type=click.Choice("ab"), required=True), False),
        (command_with("--hub", is_flag=True), False),
        (command_with("--source", type=click.Choice("ab")), False),
        ({}, False),
    ],
)
def test_a_changed_flag_is_judged(today, compatible):
    assert any(breaks(command_with("--hub", type=click.Choice("ab")), today)) != compatible
