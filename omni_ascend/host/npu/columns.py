"""Match the values in a row of a text table to the labels in its header."""

import re

_TWO_WORD_LABELS = (
    r"Process id in container|Chip Logic ID|Chip Phy-ID|Chip Name|(?:NPU|Chip|Device|Bus) ID"
    r"|NPU Util\S*|Process (?:id|name|memory)\S*"
)
_NARROW_LABEL = re.compile(rf"(?:{_TWO_WORD_LABELS}|\S+)(?: \(\S+\))?", re.IGNORECASE)
_WIDE_LABEL = re.compile(r"\S+(?: \S+)*")
# "Chip Phy-ID" is one column in the id mapping, and two in the device table.
_SPLIT_LABEL = re.compile(_NARROW_LABEL.pattern.replace("|Chip Phy-ID", ""), re.IGNORECASE)
_VALUE = re.compile(r"(?:\d+|NA|-) */ *(?:\d+|NA|-)|Ascend \d{3}\S*|\S+")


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
