"""The optional text engine, by the omni engine's own checks."""

from collections.abc import Iterator
from dataclasses import replace

from omni_ascend.doctor import engine, tools
from omni_ascend.doctor.facts import Facts
from omni_ascend.doctor.findings import Finding
from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase

_CHECK = "text engine"


def check_source(facts: Facts) -> Iterator[Finding]:
    try:
        findings = list(tools.check_source(facts.text)) if facts.text else []
    except OmniError as error:
        fix = "Give --text-source a folder, an archive or a URL of llama.cpp."
        findings = [Finding(_CHECK, "error", error.cause, fix)]
    for finding in findings:
        fix = finding.fix.replace("--source", "--text-source")
        yield replace(finding, check=_CHECK, fix=fix)


def check_program(facts: Facts) -> Iterator[Finding]:
    """`serve` does without a text engine that fails, so that stops nothing."""
    if text := facts.text:
        for finding in (*engine.check_engine(text), *engine.check_build(text)):
            status = "warning" if finding.status == "error" else finding.status
            yield replace(finding, check=_CHECK, status=status)


def check_memory(facts: Facts) -> Iterator[Finding]:
    place = facts.text_place
    if place.problem:
        message = phrase("The text engine would not run. {problem}", problem=place.problem)
        yield Finding("text memory", "warning", message, "Or pass --no-text-engine.")
    elif place.die:
        needed, die = facts.text_megabytes, place.die.logical_id
        message = (
            phrase(
                "It needs about {needed} MB, and would have die {die} to itself.",
                needed=needed,
                die=die,
            )
            if place.is_alone
            else phrase(
                "It needs about {needed} MB, and fits beside the engine on die {die}.",
                needed=needed,
                die=die,
            )
        )
        yield Finding("text memory", "ok", message)
