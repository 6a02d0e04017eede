"""`keys`: give each person or program a key of its own."""

from typing import TYPE_CHECKING

import click

from omni_ascend.cli.columns import padded
from omni_ascend.cli.key_limits import limit_options, read_expiry, read_tokens
from omni_ascend.cli.output import note, print_json
from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings
from omni_ascend.translation import translate

if TYPE_CHECKING:
    from omni_ascend.settings.keys import KeyLimits, NamedKey


@click.group("keys")
def command() -> None:
    """Add, limit, list and revoke named keys. A running server follows at once."""


@command.command()
@click.argument("name")
@click.option("--read-only", is_flag=True, help="The key may only read /metrics and /status.")
@limit_options
def add(name: str, read_only: bool, tokens_per_day: str | None, expires: str | None) -> None:
    """Make a key and print it. It cannot be shown again."""
    from omni_ascend.settings.keys import add_key, keys_path, read_keys

    home = load_settings().home
    is_first = not keys_path(home).exists()
    click.echo(add_key(home, name, read_only=read_only, **_limits(tokens_per_day, expires)))
    note(phrase("Added the key {name}. Copy it now: only its digest is kept.", name=name))
    for key in read_keys(home):
        if key.name == name and key.is_limited:
            note(_line(key))
    if is_first:
        note("From now on this home's server asks for a key. Your own commands need none.")


@command.command("set")
@click.argument("name")
@limit_options
def set_key(name: str, tokens_per_day: str | None, expires: str | None) -> None:
    """Change a key's limits. The key itself stays the same."""
    from omni_ascend.settings.keys import set_limits

    if not (limits := _limits(tokens_per_day, expires)):
        raise UsageError("There is nothing to change.", "Give --tokens-per-day or --expires.")
    click.echo(_line(set_limits(load_settings().home, name, **limits)))


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def list_keys(as_json: bool) -> None:
    """Show each key's date, scope, name and limits."""
    from omni_ascend.settings.keys import read_keys

    keys = read_keys(load_settings().home)
    if as_json:
        print_json(
            [
                {"name": k.name, "read_only": k.read_only, "created": k.created, **k.limits}
                for k in keys
            ]
        )
        return
    if not keys:
        note("There are no named keys. Make one with `omni-ascend keys add NAME`.")
    for key in keys:
        click.echo(_line(key))


@command.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Refuse this key, and end its requests and sessions."""
    from omni_ascend.settings.keys import keys_path, read_keys, revoke_key

    home = load_settings().home
    revoke_key(home, name)
    note(phrase("Revoked the key {name}.", name=name))
    if not read_keys(home):
        note(
            phrase(
                "It was the last, and the server still asks for a key. To do without named "
                "keys, remove {path} and restart.",
                path=keys_path(home),
            )
        )


def _limits(tokens_per_day: str | None, expires: str | None) -> "KeyLimits":
    limits: KeyLimits = {}
    if tokens_per_day is not None:
        limits["tokens_per_day"] = read_tokens(tokens_per_day)
    if expires is not None:
        limits["expires"] = read_expiry(expires)
    return limits


def _line(key: "NamedKey") -> str:
    scope = translate("read-only" if key.read_only else "full")
    limits = []
    if key.tokens_per_day is not None:
        limits.append(phrase("{tokens:,} tokens a day", tokens=key.tokens_per_day))
    if key.has_expired:
        limits.append(phrase("expired at {time}", time=key.limits["expires"]))
    elif key.expires:
        limits.append(phrase("expires at {time}", time=key.limits["expires"]))
    return "  ".join([key.created, padded(scope, 9), key.name, *map(translate, limits)])
