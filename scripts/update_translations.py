"""Bring the Chinese catalogue in step with the source, compile it, and list what it lacks.

Exits 1 while a translation is missing or has other placeholders, or an f-string makes a message.
"""

import io
import sys
from pathlib import Path

from babel.messages import Catalog
from babel.messages.extract import extract_from_file
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po
from message_extraction import extract, formatted_messages

from omni_ascend.translation.catalogue import COMPILED
from omni_ascend.translation.templates import PLACEHOLDER

PACKAGE = COMPILED.parents[1]
CATALOGUE = COMPILED.with_suffix(".po")
FURTHER_MESSAGES = Path(__file__).with_name("further_messages.txt")
# No command prints their text.
UNPRINTED = (
    "simulator/",
    "translation/",
    "protocol/prompt.py",
    "speech/in_parts.py",
    "protocol/tools/mending.py",
    "protocol/tools/offers.py",
    "gateway/observing/metrics.py",
    "gateway/observing/die_metrics.py",
    "gateway/openai/",
    "gateway/responses/",
    "gateway/live/",
    "gateway/realtime/",
    "gateway/voice_sessions/audio_formats.py",
    "gateway/page/",
    "gateway/parsing/tool_",
    "gateway/answering/tool_",
    "gateway/answering/schema_process.py",
    "gateway/answering/long_jobs.py",
)


def printed_sources() -> dict[str, Path]:
    paths = {path.relative_to(PACKAGE).as_posix(): path for path in sorted(PACKAGE.rglob("*.py"))}
    return {name: path for name, path in paths.items() if not name.startswith(UNPRINTED)}


def f_strings(sources: dict[str, Path], translated: dict[str, str]) -> list[str]:
    """Text that is not for people may be made in any way."""
    return [
        f"an f-string, where phrase() would keep the template ({name}:{node.lineno}): {message}"
        for name, path in sources.items()
        for node, message in formatted_messages(path.read_bytes())
        if translated.get(message) != message
    ]


def source_messages() -> dict[str, str]:
    """Each message, with a place where it stands."""
    found = {}
    for name, path in printed_sources().items():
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


def inherited(english: str, known: dict[str, str]) -> str:
    """A message keeps its translation when only its placeholders are renamed."""
    new = PLACEHOLDER.split(english)
    for former, text in known.items():
        if (old := PLACEHOLDER.split(former))[::3] == new[::3]:
            parts = PLACEHOLDER.split(text)
            names = dict(zip(old[1::3], new[1::3], strict=True))
            holes = zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
            return parts[0] + "".join(
                f"{{{names.get(name, name)}{mark or ''}}}{words}" for name, mark, words in holes
            )
    return ""


def update(messages: dict[str, str], known: dict[str, str]) -> list[str]:
    catalogue = read_catalogue()
    for english in [each.id for each in catalogue if each.id]:
        catalogue.delete(english)
    gone = {english: text for english, text in known.items() if english not in messages}
    for english in sorted(messages):
        catalogue.add(english, known.get(english) or inherited(english, gone | known))
        catalogue[english].flags.clear()  # `!t` is no part of Python's formats
    with CATALOGUE.open("wb") as file:
        write_po(file, catalogue, width=0, no_location=True)
    COMPILED.write_bytes(compiled(read_catalogue()))
    for english, text in gone.items():
        print(f"removed: {english}\n         {text}")
    translated = translations(catalogue)
    return faults(messages, translated) + f_strings(printed_sources(), translated)


if __name__ == "__main__":
    sys.exit("\n".join(update(source_messages(), translations(read_catalogue()))) or None)
