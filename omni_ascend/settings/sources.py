"""Merge flags, variables and the config file, in that order of precedence."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from omni_ascend.errors import UsageError
from omni_ascend.settings.schema import Settings, Spec, specs

CONFIG_VERSION = 1
_TRUTH = {"1": True, "true": True, "yes": True, "on": True}
_TRUTH |= {"0": False, "false": False, "no": False, "off": False}


def load_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    """Resolve every setting. A flag that is None or an empty tuple was not given."""
    home = _home()
    config_path = home / "config.toml"
    config = _read_config(config_path)
    values = {}
    from_config = set()
    for name, spec in specs().items():
        flag = (flags or {}).get(name)
        if flag is not None and flag != ():
            values[name] = _convert(spec, flag, spec.flag, Path())
        # Kubernetes sets OMNI_ASCEND_PORT=tcp://... beside any Service named omni-ascend.
        elif (variable := os.environ.get(spec.variable)) and not variable.startswith("tcp://"):
            raw = variable.split(",") if spec.repeats else variable
            values[name] = _convert(spec, raw, spec.variable, Path())
        elif name in config:
            values[name] = _convert(spec, config[name], f"{name} in {config_path}", home)
            from_config.add(name)
    return Settings(
        home=home,
        key_is_from_config="api_key" in from_config,
        config_url=str(config.get("url", "")).strip() or None,
        **values,
    )


def _home() -> Path:
    if chosen := os.environ.get("OMNI_ASCEND_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("omni-ascend")


def _read_config(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    import tomllib

    try:
        table = _parse_toml(path)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}.",
            'Write one setting a line, such as port = 28099 or variant = "F16", with plain '
            "quotes and spaces.",
        ) from error
    config = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(config) < len(table):
        raise UsageError(f"{path} gives one setting twice, in two spellings.", "Remove one.")
    if config.pop("version", CONFIG_VERSION) != CONFIG_VERSION:
        raise UsageError(
            f"{path} is not of format version {CONFIG_VERSION}.", "Upgrade omni-ascend."
        )
    for key in config.keys() - specs().keys():
        raise UsageError(f"{path} has an unknown setting, {key}.", _suggestion(key, config[key]))
    return config


def _parse_toml(path: Path) -> dict[str, Any]:
    import tomllib

    from omni_ascend.support.text_files import STRUCTURED, read_text

    # Standard TOML is UTF-8, and need not wait the 0.1 s that chardet takes to load.
    with suppress(OSError, ValueError), path.open("rb") as file:
        return tomllib.load(file)
    return tomllib.loads(read_text(path, STRUCTURED))


def _suggestion(key: str, value: object) -> str:
    import difflib

    if isinstance(value, dict):
        return f"Settings have no sections: remove the line [{key}]."
    close = difflib.get_close_matches(key, specs(), n=1)
    return f"Did you mean {close[0]}?" if close else "Remove it."


def _convert(spec: Spec, raw: Any, origin: str, base: Path) -> Any:
    if spec.name == "devices" and not isinstance(raw, str):
        raw = ",".join(map(str, raw if isinstance(raw, list) else [raw]))
    if spec.repeats:
        items = raw if isinstance(raw, list | tuple) else [raw]
        return tuple(_convert_one(spec, item, origin, base) for item in items)
    return _convert_one(spec, raw, origin, base)


def _convert_one(spec: Spec, raw: Any, origin: str, base: Path) -> Any:
    def wrong(wanted: str) -> UsageError:
        return UsageError(f"{origin} is {raw!r}.", f"It must be {wanted}.")

    text = str(raw).strip()
    if isinstance(raw, list | dict) or not text:
        raise wrong("one value")
    if spec.kind in (str, Path) and not isinstance(raw, str | Path):
        raise wrong("text in quotes")
    if spec.kind is Path:
        return (base / Path(text).expanduser()).absolute()
    if spec.kind is bool:
        if text.lower() not in _TRUTH:
            raise wrong("true or false")
        return _TRUTH[text.lower()]
    if spec.choices:
        if text.lower() not in spec.choices:
            raise wrong("one of " + ", ".join(spec.choices))
        return text.lower()
    if spec.kind is str:
        return text
    try:
        number = spec.kind(text)
    except ValueError:
        raise wrong("a whole number" if spec.kind is int else "a number") from None
    if not spec.minimum <= number <= min(spec.maximum, 1e12):
        top = f" and at most {spec.maximum:g}" if number > spec.maximum else ""
        raise wrong(f"at least {spec.minimum:g}{top}")
    return number
