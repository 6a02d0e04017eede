"""A source's revision, and those of the omni engine that are known to fail on Ascend."""

import re
from dataclasses import dataclass

from omni_ascend.phrases import phrase
from omni_ascend.toolchain.projects import OMNI_ENGINE

_MASTER = (
    "crashes on speech output under CANN, can answer long prompts with one repeated character, "
    "and listens on every address"
)
_FAULTY = (
    (("09f5c3f1b484759f17b06fc63574f749c89c8761", "b262"), f"(master, b262) {_MASTER}"),
    (("f5771f884413a2c9d1a43a567ab5d319ace7ec0c", "b248"), f"(master, b248) {_MASTER}"),
    (
        ("6eeeb4d", "feat/ascend-cann"),
        "(feat/ascend-cann) makes speech on the CPU, about four times slower than real time",
    ),
)


@dataclass(frozen=True)
class Revision:
    commit: str | None
    modified: bool = False  # tracked files were edited


def is_full_hash(ref: str) -> bool:
    return re.fullmatch(r"[0-9a-fA-F]{40}", ref) is not None


def known_faults(commit_or_version_line: str) -> str | None:
    """A warning for a faulty revision, given its hash, its tag or the engine's `--version`."""
    text = commit_or_version_line.strip().lower()
    hashes = re.findall(r"\b[0-9a-f]{7,40}\b", text)
    for (commit, name), faults in _FAULTY:
        if text == name or any(commit.startswith(h) or h.startswith(commit) for h in hashes):
            return phrase(
                "Engine revision {commit} {faults}. `omni-ascend build` without --ref or --source "
                "builds {pinned_commit} instead.",
                commit=commit[:7],
                faults=faults,
                pinned_commit=OMNI_ENGINE.pinned_commit[:7],
            )
    return None
