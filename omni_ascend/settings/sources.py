"""Merge flags, variables and the config file, in that order of precedence."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase
from omni_ascend.settings import language
from omni_ascend.settings.home import home_folder
from omni_ascend.settings.schema import Settings, Spec, specs

CONFIG_VERSION = 1
_TRUTH = {"1": True, "true": True, "yes": True, "on": True}
_TRUTH |= {"0": False, "false": False, "no": False, "off": False}
# Strings and comments match first, so that only what stands outside them is in the group.
_BARE_NON_ASCII = r"""(?s:"{3}.*?"{3}|'{3}.*?'{3})|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#.*|([^\0-\x7f])"""
_INVISIBLE = "\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"


def load_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    """Resolve every setting. A flag that is None or an empty tuple was not given."""
    home = home_folder()
    config_path = home / "config.toml"
    config = _read_config(config_path)
    if variable := os.environ.get(language.VARIABLE):
        language.check_language(variable, language.VARIABLE)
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
            values[name] = _convert(
                spec,
                config[name],
                phrase("{name} in {config_path}", name=name, config_path=config_path),
                home,
            )
            from_config.add(name)
    return Settings(
        home=home,
        key_is_from_config="api_key" in from_config,
        config_url=str(config.get("url", "")).strip() or None,
        **values,
    )


def _read_config(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    import tomllib

    try:
        table = _parse_toml(path)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            phrase("{path} is not valid TOML: {error}.", path=path, error=error),
            'Write one setting a line, such as port = 28099 or variant = "F16", with plain '
            "quotes and spaces.",
        ) from error
    config = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(config) < len(table):
        raise UsageError(
            phrase("{path} gives one setting twice, in two spellings.", path=path), "Remove one."
        )
    _check_version(path, config.pop("version", CONFIG_VERSION))
    language.check_language(
        config.pop(language.KEY, "auto"), phrase("{key} in {path}", key=language.KEY, path=path)
    )
    for key in config.keys() - specs().keys():
        raise UsageError(
            phrase("{path} has an unknown setting, {key}.", path=path, key=key),
            _suggestion(key, config[key]),
        )
    return config


def _parse_toml(path: Path) -> dict[str, Any]:
    import tomllib

    from omni_ascend.support.text_files import STRUCTURED, read_text

    # Standard TOML is UTF-8, and need not wait the 0.1 s that chardet takes to load.
    with suppress(OSError, ValueError), path.open("rb") as file:
        return tomllib.load(file)
    text = read_text(path, STRUCTURED)
    return tomllib.loads(re.sub(_BARE_NON_ASCII, lambda found: _in_ascii(found, path), text))


def _in_ascii(found: re.Match[str], path: Path) -> str:
    """Web pages and Chinese input methods give characters that look like TOML's own."""
    import unicodedata

    if not (character := found[1]):
        return found[0]
    if character.isspace():
        return " "
    if character in _INVISIBLE:
        return ""
    line = found.string.count("\n", 0, found.start()) + 1
    name = unicodedata.name(character, "no name").lower()
    raise UsageError(
        phrase(
            "{path} is not valid TOML: line {line} has {character} ({name}) outside plain quotes.",
            path=path,
            line=line,
            character=character,
            name=name,
        ),
        'Type it again with an English keyboard layout, and put text in "plain quotes".',
    )


def _check_version(path: Path, version: object) -> None:
    number = re.fullmatch(r"([0-9]{1,9})(\.0)?", str(version).strip())
    if not number or int(number[1]) < 1:
        raise UsageError(
            phrase(
                "version in {path} is {version!r}, which is no version of the file's format.",
                path=path,
                version=version,
            ),
            phrase(
                "Write version = {config_version}, or remove the line.",
                config_version=CONFIG_VERSION,
            ),
        )
    if int(number[1]) > CONFIG_VERSION:
        raise UsageError(
            phrase(
                "{path} is not of format version {config_version}.",
                path=path,
                config_version=CONFIG_VERSION,
            ),
            "Upgrade omni-ascend.",
        )


def _suggestion(key: str, value: object) -> str:
    import difflib

    if isinstance(value, dict):
        return phrase("Settings have no sections: remove the line [{key}].", key=key)
    close = difflib.get_close_matches(key, [*specs(), language.KEY], n=1)
    return phrase("Did you mean {close}?", close=close[0]) if close else "Remove it."


def _convert(spec: Spec, raw: Any, origin: str, base: Path) -> Any:
    if spec.name == "devices" and not isinstance(raw, str):
        raw = ",".join(map(str, raw if isinstance(raw, list) else [raw]))
    if spec.repeats:
        items = raw if isinstance(raw, list | tuple) else [raw]
        return tuple(_convert_one(spec, item, origin, base) for item in items)
    return _convert_one(spec, raw, origin, base)


def _convert_one(spec: Spec, raw: Any, origin: str, base: Path) -> Any:
    def wrong(wanted: str) -> UsageError:
        return UsageError(
            phrase("{origin} is {value!r}.", origin=origin, value=raw),
            phrase("It must be {wanted}.", wanted=wanted),
        )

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
        top = (
            phrase(" and at most {maximum:g}", maximum=spec.maximum)
            if number > spec.maximum
            else ""
        )
        raise wrong(phrase("at least {minimum:g}{top}", minimum=spec.minimum, top=top))
    return number
