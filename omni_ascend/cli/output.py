"""Results go to stdout; everything said along the way goes to stderr."""

import json

import click


def note(message: str) -> None:
    click.echo(message, err=True)


def warn(message: str) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow')} {message}", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, ensure_ascii=False, indent=2))
