"""Take the dies to run on, and keep other servers off them."""

from contextlib import ExitStack

from omni_ascend.host.choice import choose_dies
from omni_ascend.host.claims import claim
from omni_ascend.host.npus import Device, Survey


def take_dies(
    survey: Survey, devices: str | None, wanted: int, claims: ExitStack
) -> tuple[list[Device], list[str]]:
    """The dies, held for as long as `claims` is open, and any warnings."""
    with ExitStack() as taken:
        dies, warnings = choose_dies(survey, devices, wanted, lambda die: claim(die, taken))
        claims.enter_context(taken.pop_all())
    if survey.visibility_problem:
        warnings.append(str(survey.visibility_problem))
    return dies, warnings
