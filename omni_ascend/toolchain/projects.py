"""The two programs that the toolchain builds. All that differs between them is here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    name: str
    upstream: str
    pinned_commit: str
    pinned_ref: str  # the branch or tag that leads to it
    targets: tuple[str, ...]  # the server first
    folder: str  # of its records and installed engines, within the home's build folder
    build_command: str
    engine_flag: str  # with which `serve` takes one from elsewhere
    other_revisions: str  # what is known of them under CANN
    switched_off: tuple[str, ...] = ()  # CMake options beyond those of the presets

    @property
    def server(self) -> str:
        return self.targets[0]

    @property
    def mirrors(self) -> tuple[str, ...]:
        return (
            f"https://v4.gh-proxy.org/{self.upstream}",
            f"https://ghproxy.net/{self.upstream}",
            f"https://gitclone.com/{self.upstream.removeprefix('https://')}",
        )


OMNI_ENGINE = Project(
    name="llama.cpp-omni",
    upstream="https://github.com/tc-mb/llama.cpp-omni.git",
    pinned_commit="c9785ccca96501820e36744d6310e0c80af5c054",
    pinned_ref="bench/huawei",
    targets=("llama-omni-server", "llama-omni-cli"),
    folder="",
    build_command="omni-ascend build",
    engine_flag="--engine",
    other_revisions="Revisions from master crash on speech under CANN.",
)
TEXT_ENGINE = Project(
    name="llama.cpp",
    upstream="https://github.com/ggml-org/llama.cpp.git",
    pinned_commit="57ebaf4edd99ea675f256ae2286cd99206dbfcd1",
    pinned_ref="b9247",
    targets=("llama-server",),
    folder="text",
    build_command="omni-ascend build --text-engine",
    engine_flag="--text-engine",
    other_revisions="Upstream no longer builds its later revisions for CANN.",
    # The web UI's options were renamed about the time of the pin. It would be downloaded.
    switched_off=("LLAMA_BUILD_WEBUI", "LLAMA_USE_PREBUILT_WEBUI"),
)
PROJECTS = (OMNI_ENGINE, TEXT_ENGINE)
