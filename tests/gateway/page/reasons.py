from omni_ascend.reasons import Reason

_ALL = list(Reason)
# The rest are about the machine where a command runs.
GATEWAY_REASONS = _ALL[: _ALL.index(Reason.WRONG_USAGE) + 1]
