"""Check the settings of `serve` before any long work."""

import re
import socket
from collections.abc import Sequence
from urllib.parse import urlsplit

from omni_ascend.errors import UsageError
from omni_ascend.gateway.listener import check_can_listen, check_exposure, tls_context
from omni_ascend.host.npu.choice import check_device_flags, choose_dies, named_ids
from omni_ascend.host.npu.survey import survey_npus
from omni_ascend.host.programs import check_executable
from omni_ascend.models.vocabulary import load_vocabulary
from omni_ascend.phrases import phrase
from omni_ascend.protocol.voices import means_default
from omni_ascend.service.installation import find_installation
from omni_ascend.settings import Settings
from omni_ascend.support import disk
from omni_ascend.support.addresses import NODE_NAME, NODE_NAME_RULE
from omni_ascend.toolchain.projects import TEXT_ENGINE
from omni_ascend.voices.store import VoiceStore

_OUR_FLAGS = {
    "--host": "--host",
    "--port": "--port",
    "-m": "--model-dir",
    "--model": "--model-dir",
    "-c": "--context",
    "--ctx-size": "--context",
    "--api-key": "--api-key",
}


def check_settings(settings: Settings, flags: Sequence[str]) -> None:
    check_exposure(settings)
    check_device_flags(settings)
    check_flags(flags)
    node_name(settings)
    if settings.text_engine and not settings.no_text_engine:
        check_executable(settings.text_engine, TEXT_ENGINE.engine_flag, TEXT_ENGINE.server)
    if settings.voice and not means_default(settings.voice):
        VoiceStore(settings.home).get(settings.voice)


def check_flags(flags: Sequence[str]) -> None:
    for flag in flags:
        if ours := _OUR_FLAGS.get(flag.partition("=")[0]):
            raise UsageError(
                phrase("The engine's {flag} is set by serve.", flag=flag),
                phrase("Use {ours}, before the --.", ours=ours),
            )


def node_name(settings: Settings) -> str:
    if not settings.node_name:
        name = re.sub(r"[^A-Za-z0-9_.-]", "", socket.gethostname().partition(".")[0])[:63]
        return name if re.fullmatch(NODE_NAME, name) else "node"
    if not re.fullmatch(NODE_NAME, settings.node_name):
        raise UsageError(
            phrase("--node-name is {node_name!r}.", node_name=settings.node_name),
            phrase("Use {node_name_rule}.", node_name_rule=NODE_NAME_RULE),
        )
    return settings.node_name


def check_successor(
    settings: Settings, flags: Sequence[str], *, simulate: bool, running_url: str
) -> None:
    """All that can be known while the old server still holds the port and the dies."""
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
