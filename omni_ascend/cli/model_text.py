"""The model's words on stdout, in a form that cannot drive a terminal."""

import codecs
import json
import re
import sys

import click

# All controls but tab and newline, and the two that reverse the direction of text.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


def harmless(text: str) -> str:
    """Spell out what a terminal would obey or cannot show. Any split of the text is safe."""
    shown = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r", ""))
    shown = shown.encode(_encoding(), "backslashreplace").decode(_encoding())
    return text if shown == text else shown  # a phrase stays one


def _encoding() -> str:
    """Click writes UTF-8 where the locale offers only ASCII."""
    name = codecs.lookup(sys.stdout.encoding).name
    return "utf-8" if name == "ascii" else name


def print_line_of_json(value: object) -> None:
    line = json.dumps(value, ensure_ascii=_encoding() != "utf-8")
    click.echo(_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", line))


class GrowingLine:
    """Text that is printed as it arrives. After `close`, the next begins a new line."""

    def __init__(self, *, aside: bool = False) -> None:
        """An `aside` goes to stderr, dimmed."""
        self._aside = aside
        self._is_open = False

    def write(self, text: str) -> None:
        if text:
            self._is_open = True
            shown = click.style(harmless(text), dim=True) if self._aside else harmless(text)
            click.echo(shown, nl=False, err=self._aside)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            click.echo(err=self._aside)
