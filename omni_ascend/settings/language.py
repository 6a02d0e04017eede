"""The language that the commands speak. It has no flag: `--language` is a recording's."""

import os
import re
from contextlib import suppress

from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase
from omni_ascend.settings.home import home_folder

KEY = "language"
VARIABLE = "OMNI_ASCEND_LANGUAGE"
_SPELLING = re.compile(r"\s*(auto|en|zh)([-_.@].*)?\s*", re.IGNORECASE)
_CONFIG_LINE = re.compile(rf"^[^\w#\n]*{KEY}[^\w#\n]+([a-z]+)", re.IGNORECASE | re.MULTILINE)


def chosen_language() -> str:
    """Never fails, since it also decides the language of an error in the settings."""
    chosen = _code(os.environ.get(VARIABLE) or _in_config())
    return chosen if chosen in ("en", "zh") else _of_locale()


def check_language(value: object, origin: str) -> None:
    if not _code(str(value)):
        raise UsageError(
            phrase("{origin} is {value!r}.", origin=origin, value=value),
            "It must be auto, en or zh.",
        )


def _code(value: str) -> str | None:
    found = _SPELLING.fullmatch(value)
    return found[1].lower() if found else None


def _in_config() -> str:
    """Not parsed as TOML, so that a mistake on another line is reported in this language."""
    with suppress(OSError, RuntimeError):
        path = home_folder() / "config.toml"
        text = path.read_text("ascii", "ignore") if path.is_file() else ""
        if found := _CONFIG_LINE.search(text.replace("\0", "")):
            return found[1]
    return ""


def _of_locale() -> str:
    """In GNU gettext's order. The locale need not be installed."""
    locale = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    if locale in ("C", "POSIX"):
        return "en"
    codes = map(_code, [*os.environ.get("LANGUAGE", "").split(":"), locale])
    return next((code for code in codes if code in ("en", "zh")), "en")
