"""Results go to stdout; everything said along the way goes to stderr."""

import json
from datetime import timedelta

import click


def note(message: str) -> None:
    click.echo(message, err=True)


def warn(message: str) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow')} {message}", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, ensure_ascii=False, indent=2))


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
