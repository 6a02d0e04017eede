"""Read ASCEND_RT_VISIBLE_DEVICES as CANN does."""

import re
from collections.abc import Collection

from omni_ascend.errors import OmniError
from omni_ascend.reasons import Reason

VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"


def read_visible(value: str, logical_ids: Collection[int]) -> tuple[list[int], OmniError | None]:
    """The ids that `value` selects, and what is wrong with it.

    CANN takes logical ids in ascending order, and stops at the first space or invalid id.
    """
    readable, space, rest = value.partition(" ")
    visible: list[int] = []
    flaw = "reading stops at the space" if space and (rest.strip() or not readable) else ""
    for word in readable.removesuffix(",").split(",") if readable else ():
        if not re.fullmatch(r"[0-9]{1,9}", word) or int(word) not in logical_ids:
            flaw = f"{word!r} is not a logical id here"
            break
        if visible and int(word) <= visible[-1]:
            flaw = "the ids are not in ascending order"
            break
        visible.append(int(word))
    if visible and not flaw:
        return visible, None
    return visible, OmniError(
        f"{VISIBLE_DEVICES}={value!r} selects "
        f"{'only ' + _listed(visible) if visible else 'no device'}: {flaw or 'it is empty'}.",
        f"Unset it, or choose from the logical ids {_listed(logical_ids)}, in ascending order and "
        "without spaces. They can differ from the NPU and Phy-ID numbers that npu-smi shows.",
        reason=Reason.VISIBLE_DEVICES_INVALID,
    )


def _listed(ids: Collection[int]) -> str:
    return ",".join(map(str, sorted(ids)))
