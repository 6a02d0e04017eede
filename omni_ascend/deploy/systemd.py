"""A systemd unit for `serve`, in which every path and value stays data."""

import os
import pwd
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from omni_ascend.deploy.arguments import seconds_to_start, seconds_to_stop
from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase
from omni_ascend.settings import Settings, specs

_CONTROL = r"[\x00-\x1f\x7f]"
_UNIT = """\
[Unit]
Description=MiniCPM-o 4.5, served by omni-ascend
{ordering}
[Service]
Type=notify
{environment}
ExecStart={command}
TimeoutStartSec={start}
Restart=on-failure
RestartSec=5
# Wrong usage, which starting again cannot mend.
RestartPreventExitStatus=2
# Only serve gets SIGTERM, so its engines live until the sessions have drained.
KillMode=mixed
TimeoutStopSec={stop}
# serve itself restarts an engine that ran out of memory.
OOMPolicy=continue
LimitNOFILE=65536

[Install]
WantedBy={target}
"""
_AFTER_NETWORK = "Wants=network-online.target\nAfter=network-online.target\n"


def unit(
    settings: Settings,
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    key_file: Path | None,
    for_user: bool,
) -> str:
    """`key_file` holds `key_file_text`. Without that file, the unit does not start."""
    variables = {"OMNI_ASCEND_HOME": str(settings.home), **environment}
    lines = [] if for_user else [f"User={_account()}"]
    lines += [f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()]
    if key_file:
        lines.append(f"EnvironmentFile={_file_pattern(key_file)}")
    return _UNIT.format(
        ordering="" if for_user else _AFTER_NETWORK,
        environment="\n".join(lines),
        command=_command_line(command),
        start=seconds_to_start(settings),
        stop=seconds_to_stop(settings),
        target="default.target" if for_user else "multi-user.target",
    )


def key_file_text(key: str) -> str:
    escaped = re.sub(r'["\\`$]', r"\\\g<0>", key)
    return f'# version 1\n{specs()["api_key"].variable}="{escaped}"\n'


def _account() -> str:
    """systemd takes only plain names, and a container's user may have none."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = ""
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", name) else str(os.getuid())


def _command_line(words: Sequence[str]) -> str:
    if re.search(rf"""["'\\$]|{_CONTROL}""", words[0]):
        # systemd accepts these in an argument, but not in the program's own path.
        words = ["/bin/sh", "-c", 'exec "$@"', "sh", *words]
    return " ".join(_quoted(word.replace("$", "$$")) for word in words)


def _quoted(word: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_/.,:=+-]+", word):
        return word
    if re.search("[\ud800-\udfff]", word):
        raise UsageError(
            phrase("{word!r} is not UTF-8, which a unit file must be.", word=word), "Rename it."
        )
    escaped = re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%")
    return '"' + re.sub(_CONTROL, lambda found: f"\\x{ord(found[0]):02x}", escaped) + '"'


def _file_pattern(path: Path) -> str:
    """This setting knows no quotes, and reads its value as a wildcard pattern."""
    if re.search(_CONTROL, str(path)):
        raise UsageError(
            phrase("systemd cannot read the key from {path!r}.", path=str(path)),
            "Use a home folder without control characters, or set api_key in its config.toml.",
        )
    return re.sub(r"[*?[\]{}\\]", r"\\\g<0>", str(path)).replace("%", "%%")
