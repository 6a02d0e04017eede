"""`usage`: who used what."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date, datetime
from typing import TYPE_CHECKING

import click

from omni_ascend.cli.output import note, print_json
from omni_ascend.cli.reporting import print_table
from omni_ascend.errors import UsageError
from omni_ascend.settings import load_settings
from omni_ascend.translation import translate

if TYPE_CHECKING:
    from omni_ascend.usage.store import KeyDay
    from omni_ascend.usage.tally import Tally

_DAY = click.DateTime(["%Y-%m-%d"])
_JSON_FORMAT = 1
_HEADER = (
    "day",
    "key",
    "turns",
    "tokens in",
    "tokens out",
    "audio in (s)",
    "audio out (s)",
    "engine (s)",
)


@click.command("usage")
@click.option("--key", metavar="NAME", help="Show only this key.")
@click.option("--since", type=_DAY, metavar="YYYY-MM-DD", help="The first day to show.")
@click.option("--until", type=_DAY, metavar="YYYY-MM-DD", help="The last day to show.")
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
def command(key: str | None, since: datetime | None, until: datetime | None, as_json: bool) -> None:
    """Show turns, tokens, audio and engine seconds by key and by day."""
    from omni_ascend.usage.store import read_usage

    first, last = since.date() if since else date.min, until.date() if until else date.max
    if first > last:
        raise UsageError("--since is later than --until.")
    days = read_usage(load_settings().home, first, last)
    if key is not None:
        days = {each: days[each] for each in days if each.key.casefold() == key.casefold()}
    totals = _totals(days)
    if as_json:
        print_json(
            {
                "version": _JSON_FORMAT,
                "days": [{"day": each.day, **_fields(each.key, days[each])} for each in days],
                "totals": [_fields(name, tally) for name, tally in totals.items()],
            }
        )
    elif days:
        print_table(
            [
                [translate(title) for title in _HEADER],
                *(_cells(each.day, each.key, tally) for each, tally in days.items()),
                *(_cells(translate("total"), name, tally) for name, tally in totals.items()),
            ],
            figures_from=2,
        )
    elif key or since or until:
        note("Nothing was counted for that key or on those days.")
    else:
        note("Nothing has been counted in this home folder yet.")


def _totals(days: Mapping["KeyDay", "Tally"]) -> dict[str, "Tally"]:
    """By key, with the most tokens first."""
    from omni_ascend.usage.tally import Tally

    by_key = defaultdict(list)
    for each, tally in days.items():
        by_key[each.key].append(vars(tally).values())
    totals = {key: Tally(*map(sum, zip(*rows, strict=True))) for key, rows in by_key.items()}
    return dict(sorted(totals.items(), key=lambda pair: -pair[1].tokens))


def _fields(key: str, tally: "Tally") -> dict[str, object]:
    return {"key": key or None} | {name: round(count, 3) for name, count in vars(tally).items()}


def _cells(day: str, key: str, tally: "Tally") -> list[str]:
    counts = (f"{n:,}" if isinstance(n, int) else f"{n:,.1f}" for n in vars(tally).values())
    return [day, key or "-", *counts]
