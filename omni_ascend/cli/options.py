"""The flags that commands share, most of them made from the settings' own descriptions."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from omni_ascend.phrases import phrase
from omni_ascend.settings import Spec, specs

Function = TypeVar("Function", bound=Callable[..., Any])


def together(*decorators: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """Several flags as one decorator. They keep this order in the help."""

    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def setting_options(*names: str, **renamed: str) -> Callable[[Function], Function]:
    """Add a flag for each named setting; `renamed` maps a setting to a flag of another name.

    The values arrive as keyword arguments, ready for `load_settings`.
    """
    known = specs()
    flags = {name: known[name].flag for name in names} | renamed
    options = (click.option(flag, name, **_attributes(known[name])) for name, flag in flags.items())
    return together(*options)


def _attributes(spec: Spec) -> dict[str, Any]:
    if spec.kind is bool:
        return {"is_flag": True, "default": None, "help": spec.help}
    kind: Any = spec.kind
    if spec.choices:
        kind = click.Choice(spec.choices, case_sensitive=False)
    elif spec.kind is Path:
        kind = click.Path()
    shown = (
        "" if spec.default in (None, ()) else phrase(" [default: {default}]", default=spec.default)
    )
    return {"type": kind, "multiple": spec.repeats, "help": spec.help + shown}


def typed_text(_: click.Context, option: click.Parameter, text: str | None) -> str | None:
    """The callback of every flag whose words reach the model."""
    from omni_ascend.cli.chatting.text_input import as_typed

    return text and as_typed(text, option.opts[-1])


def _path_or_build(context: click.Context, _: click.Parameter, path: str | None) -> str | None:
    context.params["build_text_engine"] = path == ""
    return path or None


# Gives a command `build_text_engine` too. The setting gets only a path, as from `serve`'s flag.
text_engine_option = click.option(
    "--text-engine",
    is_flag=False,
    flag_value="",
    metavar="[PATH]",
    callback=_path_or_build,
    help="With a text engine, for many chats at once: built here, or this llama-server.",
)
server_options = setting_options("url", "api_key")
voice_option = click.option(
    "--voice",
    metavar="NAME|FILE",
    help="A stored voice, or 5 to 10 s of speech whose manner, but not timbre, to follow.",
)
output_device_option = click.option(
    "--output-device", metavar="NAME", help="The loudspeaker, by its number or part of its name."
)
match_option = click.option(
    "--match",
    type=click.Choice(["contains", "exact", "cer"], case_sensitive=False),
    help="How an answer must meet `expected`, where a case does not say. [default: contains]",
)
now_option = click.option(
    "--now", is_flag=True, help="End open sessions instead of letting them finish."
)
simulate_option = click.option(
    "--simulate", is_flag=True, help="Use the simulator: no model, build or NPU."
)
engine_flags_argument = click.argument("engine_flags", nargs=-1, metavar="[-- ENGINE_FLAGS...]")
extractor_options = together(
    click.option(
        "--extractors",
        metavar="FOLDER",
        type=click.Path(path_type=Path),
        help="Holds campplus.onnx and speech_tokenizer_v2_25hz.onnx, so that none is downloaded.",
    ),
    setting_options("hub", "endpoint"),
)
