"""`keys`: give each person or program a key of its own."""

import click

from omni_ascend.cli.columns import padded
from omni_ascend.cli.output import note, print_json
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings
from omni_ascend.translation import translate


@click.group("keys")
def command() -> None:
    """Add, list and revoke named keys. A running server follows at once."""


@command.command()
@click.argument("name")
@click.option("--read-only", is_flag=True, help="The key may only read /metrics and /status.")
def add(name: str, read_only: bool) -> None:
    """Make a key and print it. It cannot be shown again."""
    from omni_ascend.settings.keys import add_key, keys_path

    home = load_settings().home
    is_first = not keys_path(home).exists()
    click.echo(add_key(home, name, read_only=read_only))
    note(phrase("Added the key {name}. Copy it now: only its digest is kept.", name=name))
    if is_first:
        note("From now on this home's server asks for a key. Your own commands need none.")


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def list_keys(as_json: bool) -> None:
    """Show each key's name, scope and date."""
    from omni_ascend.settings.keys import read_keys

    keys = read_keys(load_settings().home)
    if as_json:
        print_json([{"name": k.name, "read_only": k.read_only, "created": k.created} for k in keys])
        return
    if not keys:
        note("There are no named keys. Make one with `omni-ascend keys add NAME`.")
    for key in keys:
        scope = translate("read-only" if key.read_only else "full")
        click.echo(f"{key.created}  {padded(scope, 9)}  {key.name}")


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
