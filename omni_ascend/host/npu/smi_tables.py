"""Read the tables of `npu-smi info` and `npu-smi info -m` by their headers. No I/O."""

import re
from dataclasses import dataclass, replace

from omni_ascend.host.npu.chips import Device, NpuProcess

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_BUS_ID = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", re.IGNORECASE)
# A row begins with an id or a health, or holds a bus id or a used / total pair.
_ROW = re.compile(
    rf"^[\s|]*(\d+|OK|Alarm|Critical|UNKNOWN)[\s|]|(?i:{_BUS_ID.pattern})|\s\d+ */ *\d+(?![^\s|])"
)
_CARD = ("npu", "npuid")
_CHIP = ("chip", "chipid")
_NAME = ("name", "chipname")
_PHYSICAL = ("phyid", "chipphyid")
_MEMORY = ("hbmusagemb", "hbmusagemib", "hbmmb", "memoryusagemb", "memoryusagemib", "ddrusagemb")
_CHIP_LABELS = {*_CHIP, *_MEMORY, "busid"}
_TWO_WORD_LABELS = (
    r"Process id in container|Chip Logic ID|Chip Phy-ID|Chip Name|(?:NPU|Chip|Device|Bus) ID"
    r"|NPU Util\S*|Process (?:id|name|memory)\S*"
)
_NARROW_LABEL = re.compile(rf"(?:{_TWO_WORD_LABELS}|\S+)(?: \(\S+\))?", re.IGNORECASE)
_WIDE_LABEL = re.compile(r"\S+(?: \S+)*")
# "Chip Phy-ID" is one column in the id mapping, and two in the device table.
_SPLIT_LABEL = re.compile(_NARROW_LABEL.pattern.replace("|Chip Phy-ID", ""), re.IGNORECASE)
_VALUE = re.compile(r"(?:\d+|NA|-) */ *(?:\d+|NA|-)|Ascend \d{3}\S*|\S+")

# The ids of a card and of a chip on it.
Place = tuple[int | None, int]


class LayoutError(ValueError):
    """The text is no table that can be read with certainty."""


@dataclass(frozen=True)
class MappedIds:
    logical_id: int
    physical_id: int | None


def parse_info(text: str) -> list[Device]:
    """Every chip, numbered in row order. One unreadable row fails all: it would shift the ids."""
    lines = _lines(text)
    end = next((at for at, line in enumerate(lines) if "processid" in labels_of(line)), len(lines))
    chips = [_chip(number, fields) for number, fields in enumerate(_chip_records(lines[:end]))]
    if len({(chip.card_id, chip.chip_id) for chip in chips}) < len(chips):
        raise LayoutError("a chip is listed twice")
    if any(chip.health == "OK" for chip in chips) and not any(c.memory_total_mb for c in chips):
        raise LayoutError("no column gives the memory in MB")
    processes = _processes(lines[end:])
    return [
        replace(chip, processes=tuple(processes.get((chip.card_id, chip.chip_id), ())))
        for chip in chips
    ]


def parse_mapping(text: str) -> dict[Place, MappedIds]:
    """The ids of each (card, chip); empty if the text is no such table."""
    mapping: dict[Place, MappedIds] = {}
    header = ""
    for line in _lines(text):
        if "chiplogicid" in labels_of(line):
            header = line
            continue
        fields = read_row(header, line)
        card, logical = _number(fields, *_CARD), _number(fields, "chiplogicid")
        if card is not None and logical is not None:
            place = card, _number(fields, *_CHIP) or 0
            mapping[place] = MappedIds(logical, _number(fields, *_PHYSICAL))
    return mapping


def _lines(text: str) -> list[str]:
    plain = _COLOUR.sub("", text).replace("\ufeff", "").replace("│", "|")
    # No table is this wide, and matching columns takes time by the square of the width.
    return [line[:1000].expandtabs() for line in plain.splitlines()]


def _first(fields: dict[str, str], *labels: str) -> str:
    return next((fields[label] for label in labels if label in fields), "")


def _number(fields: dict[str, str], *labels: str) -> int | None:
    value = _first(fields, *labels)
    return int(value) if value.isdecimal() else None


def _is_row(line: str, header: str) -> bool:
    """Tell rows from borders, and from log lines that the driver prints in between."""
    return ("|" in line or "|" not in header) and bool(_ROW.search(line))


def _chip_records(lines: list[str]) -> list[dict[str, str]]:
    """A chip takes as many rows as the header does."""
    header: list[str] = []
    rows: list[str] = []
    records = []
    for line in lines:
        labels = set(labels_of(line))
        if "health" in labels and labels & set(_NAME):
            header = [line]
        elif header and labels & _CHIP_LABELS and not _ROW.search(line):
            header.append(line)
        elif header and _is_row(line, header[0]):
            if "|" in header[0] and len(_cells(line)) > len(_cells(header[0])):
                raise LayoutError("a row has more columns than its header")
            rows.append(line)
            if len(rows) == len(header):
                read = map(read_row, header, rows)
                records.append({label: value for row in read for label, value in row.items()})
                rows = []
    if not header:
        raise LayoutError("no header has the columns Name and Health")
    if rows:
        raise LayoutError("the last chip's rows are incomplete")
    return records


def _chip(logical_id: int, fields: dict[str, str]) -> Device:
    card, name, health = _number(fields, *_CARD), _first(fields, *_NAME), _first(fields, "health")
    if card is None or not name or not re.fullmatch(r"[A-Za-z/ -]+", health):
        raise LayoutError("a row has no NPU id, name or health")
    bus_id = _BUS_ID.search(_first(fields, "busid"))
    used, total = _memory(fields)
    return Device(
        logical_id=logical_id,
        card_id=card,
        chip_id=_number(fields, *_CHIP) or 0,
        physical_id=_number(fields, *_PHYSICAL, "device", "deviceid"),
        name=name,
        health=health,
        bus_id=bus_id[0] if bus_id else None,
        memory_used_mb=used,
        memory_total_mb=total,
    )


def _memory(fields: dict[str, str]) -> tuple[int, int]:
    for value in (fields[label] for label in _MEMORY if label in fields):
        if pair := re.fullmatch(r"(\d+) */ *(\d+)", value):
            if int(pair[2]):
                return int(pair[1]), int(pair[2])
        elif re.fullmatch(r"(N/?A|[\d /-])+", value) and not value.isdecimal():
            break  # a broken chip does not tell
        else:
            raise LayoutError("a memory column is not of the form used / total")
    return 0, 0


def _processes(lines: list[str]) -> dict[Place, list[NpuProcess]]:
    processes: dict[Place, list[NpuProcess]] = {}
    for line in lines[1:]:
        fields = read_row(lines[0], line)
        card, pid = _number(fields, *_CARD), _number(fields, "processid")
        if card is not None and pid is not None:
            memory = _number(fields, "processmemorymb", "processmemory") or 0
            process = NpuProcess(pid, _first(fields, "processname"), memory)
            processes.setdefault((card, _number(fields, *_CHIP) or 0), []).append(process)
    return processes


def labels_of(header: str) -> list[str]:
    """The labels in lower case and without spaces or punctuation, as `read_row` gives them."""
    return [_key(label) for label in _NARROW_LABEL.findall(header.replace("|", "  "))]


def read_row(header: str, row: str) -> dict[str, str]:
    header_cells, row_cells = _cells(header), _cells(row)
    if len(header_cells) != len(row_cells):
        header_cells, row_cells = [header.replace("|", " ")], [row.replace("|", " ")]
    fields: dict[str, str] = {}
    for labels, values in zip(header_cells, row_cells, strict=True):
        fields = _read_cell(labels, values) | fields
    return fields


def _cells(line: str) -> list[str]:
    return re.sub(r"^\s*\||\|\s*$", "", line).split("|")


def _key(label: str) -> str:
    return re.sub(r"[^a-z0-9]", "", label.lower())


def _read_cell(header: str, row: str) -> dict[str, str]:
    """Pair labels and values in order, or by where they start if a value is blank or split."""
    labels, values = list(_NARROW_LABEL.finditer(header)), list(_VALUE.finditer(row))
    aligned = {value.start() for value in values} <= {label.start() for label in labels}
    for pattern in () if aligned else (_NARROW_LABEL, _WIDE_LABEL, _SPLIT_LABEL):
        reading = list(pattern.finditer(header))
        if len(reading) == len(values):
            return {_key(label[0]): value[0] for label, value in zip(reading, values, strict=True)}
    fields: dict[str, str] = {}
    for value in values if labels else ():
        begun = [label for label in labels if label.start() <= value.start() + 1] or labels[:1]
        key = _key(begun[-1][0])
        fields[key] = f"{fields.get(key, '')} {value[0]}".strip()
    return fields
