"""The engine's flags. Most are accepted and have no effect on a simulation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class FlagError(Exception):
    """A flag or variable that stops the process before it listens."""


@dataclass
class EngineFlags:
    model: str = ""
    host: str = "127.0.0.1"
    port: int = 8080
    context: int = 0
    batch: int = 2048
    gpu_layers: int = 99
    verbosity: int = 3
    max_tokens: int = -1
    temperature: float = 0.8
    seed: int = 0xFFFFFFFF
    query: str = ""  # a flag that prints something instead of serving


def _one_of(*choices: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        if value not in choices:
            raise ValueError(value)
        return value

    return check


def _layers(value: str) -> int:
    return 99 if value in ("auto", "all") else int(value)


_QUERIES = ["--version", "--list-devices", "-h", "--help", "--usage"]
_VERBOSE = ["-v", "--verbose", "--log-verbose"]
_SWITCHES = """
    --mlock --mmap --no-mmap --perf --no-perf --swa-full -kvo --kv-offload -nkvo --no-kv-offload
    --repack -nr --no-repack --no-host --op-offload --no-op-offload --check-tensors --offline
    --log-prefix --no-log-prefix --log-timestamps --no-log-timestamps --ignore-eos --warmup
    --no-warmup --context-shift --no-context-shift --webui --no-webui --ui --no-ui --metrics
    --jinja --no-jinja --reuse-port -kvu --kv-unified
"""
# Each row: the spellings, how the value is read, and the field of EngineFlags that it sets, if any.
_ROWS: list[tuple[str, Callable[[str], Any], str]] = [
    ("-m --model", str, "model"),
    ("--host", str, "host"),
    ("--port", int, "port"),
    ("-c --ctx-size", int, "context"),
    ("-b --batch-size", int, "batch"),
    ("-ngl --gpu-layers --n-gpu-layers", _layers, "gpu_layers"),
    ("-lv --verbosity --log-verbosity", int, "verbosity"),
    ("-n --predict --n-predict", int, "max_tokens"),
    ("--temp --temperature", float, "temperature"),
    ("-s --seed", lambda value: int(value) % 2**32, "seed"),
    ("-fa --flash-attn", _one_of("on", "off", "auto", "1", "0", "true", "false"), ""),
    ("-sm --split-mode", _one_of("none", "layer", "row", "tensor"), ""),
    ("--numa", _one_of("distribute", "isolate", "numactl"), ""),
    ("-t --threads -tb --threads-batch --threads-http -ub --ubatch-size -np --parallel", int, ""),
    ("-mg --main-gpu --top-k --repeat-last-n --keep --prio --poll --cpu-strict", int, ""),
    ("-to --timeout --mirostat", int, ""),
    ("--top-p --min-p --typical --repeat-penalty --presence-penalty", float, ""),
    ("--frequency-penalty --rope-scale --rope-freq-base --rope-freq-scale", float, ""),
    ("-dev --device -ts --tensor-split -ot --override-tensor --override-kv -fit --fit", str, ""),
    ("-ctk --cache-type-k -ctv --cache-type-v -C --cpu-mask -Cr --cpu-range", str, ""),
    ("--api-key -a --alias --samplers --log-file --log-colors", str, ""),
]
_VALUED = {flag: (read, field) for flags, read, field in _ROWS for flag in flags.split()}


def parse_command_line(arguments: list[str]) -> EngineFlags:
    options = EngineFlags()
    remaining = iter(arguments)
    for argument in remaining:
        flag = argument.replace("_", "-") if argument.startswith("--") else argument
        if flag in _QUERIES:
            options.query = flag
            break
        if flag in _VERBOSE:
            options.verbosity = 99
        elif flag in _VALUED:
            _set_value(options, flag, next(remaining, None))
        elif flag not in _SWITCHES.split():
            raise FlagError(f"error: invalid argument: {flag}")
    return options


def _set_value(options: EngineFlags, flag: str, text: str | None) -> None:
    read, field = _VALUED[flag]
    problem = f'error while handling argument "{flag}"'
    if text is None:
        raise FlagError(f"{problem}: expected value for argument")
    try:
        value = read(text)
    except ValueError:
        raise FlagError(f"{problem}: {'stoi' if read is int else 'invalid value'}") from None
    if field:
        setattr(options, field, value)
