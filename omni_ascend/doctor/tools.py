"""The CANN toolkit, and the programs that a build needs."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator

from omni_ascend.doctor.facts import Facts
from omni_ascend.doctor.findings import Finding, error_if
from omni_ascend.host.cann.toolkits import Toolkit, find_toolkits, toolkit_environment
from omni_ascend.host.paths import matching
from omni_ascend.phrases import phrase
from omni_ascend.support.processes import run
from omni_ascend.toolchain.sources import GitRepository, name_source

_TOOLKIT_PARTS = ("lib64/libascendcl.so", "lib64/libnnopbase.so", "include/acl/acl.h")
_OLDEST_TOOLKIT = (8, 5)
# The first with <filesystem> and <charconv>. Every clang that is still around is newer.
_OLDEST_COMPILER = 8
_COMPILER_SECONDS = 20
_COMPILERS = {"CXX": ("c++", "g++", "clang++"), "CC": ("cc", "gcc", "clang")}
_GET_COMPILER = "Run `apt install build-essential` or `dnf install gcc-c++`, or set CC and CXX."


def check_toolkit(facts: Facts) -> Iterator[Finding]:
    if not facts.on_cann:
        return
    if not (toolkit := facts.toolkit):
        # An engine from elsewhere may find its libraries by itself.
        yield Finding(
            "toolkit",
            error_if(not facts.settings.engine),
            "No CANN toolkit was found.",
            "Install CANN 8.5 or newer, or name its folder with --toolkit.",
        )
        return
    toolkit_environment(toolkit)  # raises if set_env.sh fails
    message = phrase(
        "CANN {version} in {home}.",
        version=toolkit.version or "(version unknown)",
        home=toolkit.home,
    )
    if others := {other.version for other in find_toolkits()} - {toolkit.version, None}:
        message += phrase(" Also installed: {others}.", others=", ".join(sorted(map(str, others))))
    release = re.match(r"(\d+)\.(\d+)", toolkit.version or "")
    if release and (int(release[1]), int(release[2])) < _OLDEST_TOOLKIT:
        message += " The engine is known to build only with 8.5 and newer."
        yield Finding("toolkit", "warning", message, "Name a newer one with --toolkit.")
    else:
        yield Finding("toolkit", "ok", message)
    yield _contents(toolkit, facts)


def _contents(toolkit: Toolkit, facts: Facts) -> Finding:
    missing = [
        part
        for part in _TOOLKIT_PARTS
        if not (matching(toolkit.home, part) or matching(toolkit.home, f"*-linux/{part}"))
        and (facts.needs_build or part.endswith(".so"))
    ]
    if missing:
        # The layout is not one that we know, so it is left to the build to fail.
        if not toolkit.has_operators:
            missing.append("the operator package")
        message = phrase("The toolkit lacks {missing}.", missing=", ".join(missing))
        return Finding("toolkit", "warning", message, "Install the whole toolkit again.")
    if toolkit.has_operators:
        return Finding("operators", "ok", "The operator package is installed.")
    message = "The toolkit has no operator package (libopapi.so)."
    fix = "Install Ascend-cann-<chip>-ops for this chip and CANN version."
    return Finding("operators", error_if(not facts.settings.engine), message, fix)


def check_compiler(facts: Facts) -> Iterator[Finding]:
    if not (facts.needs_build or (facts.text and facts.text.needs_build)):
        return
    findings = [_compiler(variable) for variable in _COMPILERS]
    yield next((found for found in findings if found.status != "ok"), findings[0])


def _compiler(variable: str) -> Finding:
    chosen = os.environ.get(variable, "").strip()
    try:
        words = [chosen] if shutil.which(chosen) else shlex.split(chosen)
    except ValueError:
        words = [chosen]
    program = next(filter(None, map(shutil.which, words[:1] or _COMPILERS[variable])), None)
    if not program:
        message = f"No {'C++' if variable == 'CXX' else 'C'} compiler was found"
        message += f" at {variable}={chosen}." if chosen else "."
        return Finding("compiler", "error", message, _GET_COMPILER)
    outcome = run([program, *words[1:], "-dumpversion"], os.environ, _COMPILER_SECONDS)
    if outcome.status != 0:
        message = phrase(
            "The compiler {program} does not work. {excerpt}",
            program=program,
            excerpt=outcome.excerpt,
        ).strip()
        return Finding("compiler", "error", message, _GET_COMPILER)
    major = re.match(r"\d+", outcome.excerpt)
    if major and int(major[0]) < _OLDEST_COMPILER:
        message = phrase(
            "{program} is version {excerpt}, too old for C++17.",
            program=program,
            excerpt=outcome.excerpt,
        )
        return Finding("compiler", "error", message, "Name gcc 11 or newer in CC and CXX.")
    return Finding(
        "compiler",
        "ok",
        phrase(
            "{program}, version {excerpt}.", program=program, excerpt=outcome.excerpt or "unknown"
        ),
    )


def check_source(facts: Facts) -> Iterator[Finding]:
    if not facts.needs_build:
        return
    source = name_source(facts.settings, facts.project)
    if isinstance(source, GitRepository) and not shutil.which("git"):
        fix = "Install it, or give --source a folder or an archive."
        yield Finding("source", "error", "git is not installed.", fix)
