"""All that can be known about new settings while the old server still holds the port and dies."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from omni_ascend.gateway.listener import check_can_listen, tls_context
from omni_ascend.host.npu.choice import choose_dies, named_ids
from omni_ascend.host.npu.survey import survey_npus
from omni_ascend.models.vocabulary import load_vocabulary
from omni_ascend.service.installation import find_installation
from omni_ascend.service.running import check_settings
from omni_ascend.settings import Settings
from omni_ascend.support import disk


def check_successor(
    settings: Settings, flags: Sequence[str], *, simulate: bool, running_url: str
) -> None:
    check_settings(settings, flags)
    tls_context(settings)
    port_is_ours = urlsplit(running_url).port == settings.port
    check_can_listen(settings.host, 0 if port_is_ours else settings.port)
    disk.require_room(settings.home)
    if not simulate:
        load_vocabulary(find_installation(settings, simulate=False).models.llm)
    # Which dies are free shows only after the stop. That named ones exist shows now.
    if settings.devices and named_ids(settings.devices) is not None:
        choose_dies(survey_npus(), settings.devices, 1, lambda _: True)
