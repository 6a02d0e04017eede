"""Which kind of Ascend chip a name or a PCI id stands for."""

import re

SUPPORTED_FAMILIES = ("910C", "910B", "310P")
PCI_VENDOR = "0x19e5"
FAMILY_BY_PCI_ID = {"0xd803": "910C", "0xd802": "910B", "0xd801": "910A", "0xd500": "310P"}

# The first match wins. A 910C calls itself Ascend910; "910B" with no digit is the first generation.
_FAMILY_BY_NAME = (
    (r"ascend910$|(ascend)?910(c|_93)", "910C"),
    (r"(ascend)?910b\d", "910B"),
    (r"(ascend)?910(pro|premium)?[ab]?$", "910A"),
    (r"(ascend)?310p", "310P"),
    (r"(ascend)?310b", "310B"),
    (r"(ascend)?950", "950"),
)


def family_of(name: str) -> str:
    compact = name.replace(" ", "").lower()
    matches = (family for pattern, family in _FAMILY_BY_NAME if re.match(pattern, compact))
    return next(matches, "unknown")


def soc_type_of(name: str) -> str:
    """The value for the engine's -DSOC_TYPE."""
    if family_of(name) == "910C":
        return "Ascend910"
    return "Ascend" + name.replace(" ", "").removeprefix("Ascend")
