"""Results go to stdout; everything said along the way goes to stderr.

Our own words are translated here. The model's words and data go straight to `click.echo`.
"""

import json
from datetime import timedelta

import click

from omni_ascend.translation import translate


def say(result: str) -> None:
    click.echo(translate(result))


def note(message: str) -> None:
    click.echo(translate(message), err=True)


def warn(message: str) -> None:
    _labelled("Warning:", "yellow", message)


def show_error(message: str) -> None:
    _labelled("Error:", "red", message)


def _labelled(label: str, colour: str, message: str) -> None:
    label = translate(label)
    gap = " " if label.isascii() else ""  # a Chinese colon brings its own
    click.echo(f"{click.style(label, fg=colour)}{gap}{translate(message)}", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, ensure_ascii=False, indent=2))


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
