"""Fetch one revision into a folder of our own, and read a checkout without touching it."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from omni_ascend.engine.diagnosis import diagnose
from omni_ascend.errors import OmniError
from omni_ascend.phrases import joined, phrase
from omni_ascend.support.processes import Outcome, run
from omni_ascend.toolchain.reporter import Reporter
from omni_ascend.toolchain.revisions import Revision, is_full_hash

ANSWER_SECONDS = 8.0
STALL_SECONDS = 60.0
_SEARCH_DEPTH = 200
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class FetchError(OmniError):
    """One address did not deliver the revision."""


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def quiet_environment(base: dict[str, str], checkout: Path) -> dict[str, str]:
    """For git and for whatever calls it: no prompts, English, and only this repository."""
    return {name: value for name, value in base.items() if name not in _OTHER_REPOSITORY} | {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ASKPASS": "",
        "GCM_INTERACTIVE": "never",
        "SSH_ASKPASS_REQUIRE": "never",
        "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
        "GIT_LFS_SKIP_SMUDGE": "1",
        "GIT_OPTIONAL_LOCKS": "0",  # or `git status` rewrites the user's index
        "GIT_CEILING_DIRECTORIES": str(checkout.parent),
        "LC_ALL": "C",
    }


def _git(
    checkout: Path,
    *arguments: str,
    silence: float = STALL_SECONDS,
    on_line: Callable[[str], None] | None = None,
) -> Outcome:
    return run(
        ["git", "-c", "gc.auto=0", "-c", "core.autocrlf=false", *arguments],
        environment=quiet_environment(dict(os.environ), checkout),
        folder=checkout,
        silence=silence,
        on_line=on_line,
    )


def resolve(checkout: Path, ref: str) -> str | None:
    outcome = _git(checkout, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
    commit = outcome.text.rstrip().rpartition("\n")[2]
    return commit if outcome.status == 0 and is_full_hash(commit) else None


def describe(checkout: Path) -> Revision:
    """The commit of a folder, if it is a checkout, and whether tracked files were edited."""
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return Revision(None)
    edits = _git(checkout, "status", "--porcelain", "--untracked-files=no")
    return Revision(resolve(checkout, "HEAD"), edits.status == 0 and bool(edits.output))


def check_out(checkout: Path, addresses: Sequence[str], ref: str, reporter: Reporter) -> None:
    """Bring `checkout` to `ref` from the first address that has it."""
    checkout.mkdir(parents=True, exist_ok=True)
    commit = resolve(checkout, ref) if is_full_hash(ref) else None
    if not commit:
        for leftover in checkout.glob(".git/*.lock"):  # of a git that was killed
            leftover.unlink()
        _succeed(_git(checkout, "init", "--quiet", "--template="))
        commit = _fetch_from_any(checkout, addresses, ref, reporter)
    if resolve(checkout, "HEAD") != commit:
        (checkout / ".git/index.lock").unlink(missing_ok=True)
        _succeed(_git(checkout, "checkout", "--progress", "--force", "--detach", commit))


def _fetch_from_any(checkout: Path, addresses: Sequence[str], ref: str, reporter: Reporter) -> str:
    failures = []
    for address in addresses:
        shown = without_credentials(address)
        reporter.note(phrase("Fetching {ref} from {shown}", ref=ref, shown=shown))
        try:
            return _fetch(checkout, address, ref, reporter)
        except FetchError as error:
            failures.append(phrase("  {shown}: {cause}", shown=shown, cause=error.cause))
    raise FetchError(joined("\n", [phrase("Cannot get {ref}:", ref=ref), *failures]))


def _fetch(checkout: Path, address: str, ref: str, reporter: Reporter) -> str:
    def show(line: str) -> None:
        if counts := re.match(r"Receiving objects:.*\((\d+)/(\d+)\)", line):
            reporter.progress("Fetching", int(counts[1]), int(counts[2]))

    def fetch(depth: int, *wanted: str) -> Outcome:
        # Unpacking is silent without a terminal, and would pass for a stall.
        command = ("-c", "fetch.unpackLimit=1", "fetch", "--progress", "--no-tags")
        outcome = _git(checkout, *command, f"--depth={depth}", "--", address, *wanted, on_line=show)
        if "does not support shallow" in outcome.text:  # a plain web server
            return _git(checkout, *command, "--", address, *wanted, on_line=show)
        return outcome

    probe = _git(checkout, "ls-remote", "--", address, "HEAD", silence=ANSWER_SECONDS)
    if probe.status != 0:
        raise FetchError(_complaint(probe))
    outcome = fetch(1, ref)
    # A hash is looked up by its own name, so no server can pass off another commit for it.
    name = ref if is_full_hash(ref) else "FETCH_HEAD"
    if outcome.status not in (0, None) and re.fullmatch(r"[0-9a-fA-F]{7,40}", ref):
        # No server hands out a commit by a short hash, and some not by a full one.
        outcome, name = fetch(_SEARCH_DEPTH, "+refs/heads/*:refs/remotes/searched/*"), ref
    if outcome.status != 0:
        raise FetchError(_complaint(outcome))
    if commit := resolve(checkout, name):
        return commit
    raise FetchError("it does not have that commit")


def _succeed(outcome: Outcome) -> None:
    if outcome.status != 0:
        raise OmniError(
            phrase("git cannot write the source: {outcome}", outcome=_complaint(outcome)),
            "Check the free space and the permissions of OMNI_ASCEND_HOME.",
        )


def _complaint(outcome: Outcome) -> str:
    if outcome.status is None:
        return "no answer in time"
    if known := diagnose(outcome.text):
        return phrase("{cause} {fix}", cause=known.cause, fix=known.fix)
    error = re.search(r"(?:^|[\r\n])(?:fatal|error|ssh): ([^\r\n]*)", outcome.text)
    return without_credentials(
        error[1] if error else phrase("git exited with {status}", status=outcome.status)
    )
