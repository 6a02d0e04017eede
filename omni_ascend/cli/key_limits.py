"""The flags that limit a key, for `keys add` and `keys set`."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

import click

from omni_ascend.cli.options import together
from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase

_MOST_TOKENS = 10**15
_UNITS = {"d": "days", "h": "hours"}


def read_tokens(text: str) -> int | None:
    if text.strip().lower() == "unlimited":
        return None
    with suppress(ValueError):
        # A comma counts only between thousands: 1,5 may mean one and a half.
        if 1 <= (tokens := int(re.sub(r",(?=\d{3}\b)", "", text))) <= _MOST_TOKENS:
            return tokens
    raise UsageError(
        phrase("--tokens-per-day cannot be {value!r}.", value=text),
        "Give a whole number from 1 to 10^15, or `unlimited`.",
    )


def read_expiry(text: str) -> datetime | None:
    if (wanted := text.strip()).lower() == "never":
        return None
    with suppress(ValueError, OverflowError):
        moment = _moment(wanted).replace(microsecond=0)
        return moment if moment.tzinfo else moment.astimezone()
    raise UsageError(
        phrase("--expires cannot be {value!r}.", value=text),
        "Give a last day (2027-01-31), a time (2027-01-31T18:00), a span (30d, 12h) or `never`.",
    )


def _moment(text: str) -> datetime:
    if span := re.fullmatch(r"(\d+)([dh])", text.lower()):
        return datetime.now().astimezone() + timedelta(**{_UNITS[span[2]]: int(span[1])})
    try:
        return datetime.combine(date.fromisoformat(text), time.max)
    except ValueError:
        return datetime.fromisoformat(text)


limit_options = together(
    click.option(
        "--tokens-per-day",
        metavar="N",
        help="Refuse the key for the rest of a day on which it has used this many, or `unlimited`.",
    ),
    click.option(
        "--expires",
        metavar="WHEN",
        help="The key's last day (2027-01-31), a time, a span from now (30d, 12h), or `never`.",
    ),
)
