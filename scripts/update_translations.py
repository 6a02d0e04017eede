"""Bring the Chinese catalogue in step with the source, compile it, and list what it lacks.

Exits 1 while a translation is missing or has the wrong placeholders.
"""

import io
import sys
from pathlib import Path

from babel.messages import Catalog
from babel.messages.extract import extract_from_file
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po
from message_extraction import extract

from omni_ascend.translation.catalogue import COMPILED
from omni_ascend.translation.matching import PLACEHOLDER

PACKAGE = COMPILED.parents[1]
CATALOGUE = COMPILED.with_suffix(".po")
FURTHER_MESSAGES = Path(__file__).with_name("further_messages.txt")
# No command prints their text.
UNPRINTED = (
    "simulator/",
    "translation/",
    "protocol/prompt.py",
    "protocol/tools.py",
    "gateway/metrics.py",
    "gateway/openai/",
    "gateway/page/",
    "gateway/tool_",
    "gateway/schema_process.py",
)


def source_messages() -> dict[str, str]:
    """Each message, with a place where it stands."""
    found = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        name = path.relative_to(PACKAGE).as_posix()
        if not name.startswith(UNPRINTED):
            for line, message, *_ in extract_from_file(extract, path):
                found.setdefault(message, f"{name}:{line}")
    for line in FURTHER_MESSAGES.read_text().splitlines():
        if line and not line.startswith("#"):
            found.setdefault(line, FURTHER_MESSAGES.name)
    return found


def read_catalogue() -> Catalog:
    with CATALOGUE.open("rb") as file:
        return read_po(file)


def translations(catalogue: Catalog) -> dict[str, str]:
    return {each.id: each.string for each in catalogue if each.id and each.string}


def faults(messages: dict[str, str], translated: dict[str, str]) -> list[str]:
    def names(text: str) -> set[str]:
        return {name for name, _ in PLACEHOLDER.findall(text)}

    found = [f"stale: {english}" for english in translated if english not in messages]
    for english, place in messages.items():
        if english not in translated:
            found.append(f"missing ({place}): {english}")
        elif names(english) != names(translated[english]):
            found.append(f"other placeholders ({place}): {english}")
    return found


def compiled(catalogue: Catalog) -> bytes:
    """A translation that equals its message marks text that is not for people, and is left out."""
    kept = Catalog(locale="zh_CN", fuzzy=False)
    kept.mime_headers = catalogue.mime_headers
    for english, text in translations(catalogue).items():
        if text != english:
            kept.add(english, text)
    write_mo(file := io.BytesIO(), kept)
    return file.getvalue()


def update(messages: dict[str, str], known: dict[str, str]) -> list[str]:
    catalogue = read_catalogue()
    for english in [each.id for each in catalogue if each.id]:
        catalogue.delete(english)
    for english in sorted(messages):
        catalogue.add(english, known.get(english, ""))
        catalogue[english].flags.clear()  # `!t` is no part of Python's formats
    with CATALOGUE.open("wb") as file:
        write_po(file, catalogue, width=0, no_location=True)
    COMPILED.write_bytes(compiled(read_catalogue()))
    for english in known.keys() - messages.keys():
        print(f"removed: {english}\n         {known[english]}")
    return faults(messages, translations(catalogue))


if __name__ == "__main__":
    sys.exit("\n".join(update(source_messages(), translations(read_catalogue()))) or None)
