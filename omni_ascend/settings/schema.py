"""Each setting once: its type, default, bounds and help. Flags and docs derive from here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

DEFAULT_PORT = 28099


class Spec(NamedTuple):
    name: str
    kind: type
    default: Any
    help: str
    choices: tuple[str, ...] = ()
    minimum: float = 0
    maximum: float = float("inf")
    repeats: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "OMNI_ASCEND_" + self.name.upper()


def _setting(kind: type, default: Any, help: str, **rules: Any) -> Any:
    return field(default=default, metadata={"kind": kind, "help": help, **rules})


def _many(kind: type, help: str) -> Any:
    return _setting(kind, (), help, repeats=True)


def _count(default: int | None, help: str) -> Any:
    return _setting(int, default, help, minimum=1)


def _seconds(default: float, help: str) -> Any:
    return _setting(float, default, help, minimum=0.05)


@dataclass(frozen=True, repr=False, eq=False)
class Settings:
    """Without a repr, which would show the API key."""

    home: Path
    # These two decide which servers a client shows the key to.
    key_is_from_config: bool = field(default=False, kw_only=True)
    config_url: str | None = field(default=None, kw_only=True)

    variant: str = _setting(str, "F16", "Weights: F16, Q8_0, Q4_0, Q4_K_M or Q5_K_M.")
    model_dir: Path | None = _setting(
        Path, None, "Folder of the GGUF files [default: in the home folder]."
    )
    lock: Path | None = _setting(Path, None, "Lock file that pins the weights [default: bundled].")
    hub: str = _setting(
        str, "modelscope", "Where to download from.", choices=("modelscope", "huggingface")
    )
    endpoint: str | None = _setting(str, None, "Address of the hub or of a mirror of it.")
    speaker_models: Path | None = _setting(
        Path, None, "Folder of segmentation.onnx and campplus.onnx [default: in the home folder]."
    )
    download_jobs: int = _setting(int, 8, "Connections at once.", minimum=1, maximum=64)

    preset: str = _setting(
        str,
        "auto",
        "Hardware to build for.",
        choices=("auto", "cann-910c", "cann-910b", "cann-310p", "cuda", "cpu"),
    )
    source: str | None = _setting(str, None, "Engine source: a folder, an archive or a URL.")
    ref: str | None = _setting(str, None, "Commit, branch or tag [default: the pinned commit].")
    text_source: str | None = _setting(
        str, None, "Source of the text engine: a folder, an archive or a URL."
    )
    mirror: tuple[str, ...] = _many(str, "Git mirror to try when the source does not answer.")
    build_jobs: int | None = _count(None, "Compilers at once [default: by CPUs and memory].")
    toolkit: Path | None = _setting(Path, None, "CANN toolkit folder [default: detected].")

    host: str = _setting(str, "127.0.0.1", "Address to listen on.")
    port: int = _setting(int, DEFAULT_PORT, "Port to listen on; 0 takes a free one.", maximum=65535)
    engine: Path | None = _setting(Path, None, "A llama-omni-server [default: the last build].")
    text_engine: Path | None = _setting(
        Path, None, "A llama-server for text and pictures [default: the last build, if any]."
    )
    no_text_engine: bool = _setting(bool, False, "Do without the text engine.")
    text_slots: int | None = _setting(
        int, None, "Turns that the text engine answers at once [default: 4].", minimum=1, maximum=64
    )
    devices: str | None = _setting(
        str, None, "Logical NPU ids such as 0,1, or all: one engine each [default: first free]."
    )
    replicas: int | None = _count(None, "Engines to run on the CPU or the simulator.")
    engines_per_device: int | None = _count(
        None, "Engines on each die [default: 1, and a second for calls if memory allows]."
    )
    no_calls: bool = _setting(bool, False, "Refuse full-duplex calls.")
    split_mode: str | None = _setting(
        str, None, "Split one engine over all of --devices (risky).", choices=("layer", "row")
    )
    allow_cpu_fallback: bool = _setting(bool, False, "Go on if the model lands on the CPU.")
    context: int = _setting(
        int, 8192, "Context length in tokens; the model takes up to 40960.", minimum=2048
    )
    no_tools: bool = _setting(bool, False, "Leave out the tools that clients offer to the model.")
    threads: int | None = _count(None, "CPU threads per engine [default: its share, at most 16].")
    voice: str | None = _setting(str, None, "Stored voice to speak in when none is asked for.")
    transcription_language: str | None = _setting(
        str, None, "Language of recordings that name none [default: zh if in Chinese, else auto]."
    )
    node_name: str | None = _setting(str, None, "Prefix of session ids [default: the host name].")
    media_root: tuple[Path, ...] = _many(Path, "A further folder that legacy calls may use.")

    api_key: str | None = _setting(str, None, "Key that clients must send as a Bearer token.")
    no_auth: bool = _setting(bool, False, "Listen beyond loopback without a key.")
    allow_host: tuple[str, ...] = _many(
        str, "A further host name that a keyless server answers to."
    )
    allow_origin: tuple[str, ...] = _many(
        str, "Origin of another site whose pages may call. With a key, * stands for anything."
    )
    trusted_proxy: tuple[str, ...] = _many(
        str, "Address or network of a proxy whose X-Forwarded-For and -Host count."
    )
    tls_cert: Path | None = _setting(Path, None, "Certificate (PEM) to serve HTTPS with.")
    tls_key: Path | None = _setting(Path, None, "Private key of --tls-cert.")

    max_message_mb: int = _count(32, "Largest message or request body, in MiB.")
    max_upload_mb: int = _count(1024, "Largest recording to transcribe, in MiB.")
    max_json_depth: int = _count(32, "Deepest nesting of a JSON message.")
    max_audio_seconds: int = _count(600, "Most audio or video in one turn.")
    max_image_pixels: int | None = _count(
        None, "Most pixels in one picture [default: 210 million for a JPEG, else 65 million]."
    )
    max_queue: int = _setting(int, 64, "Most clients waiting for an engine.")
    max_waiting_mb: int = _count(64, "Most input held for all waiting clients, in MiB.")
    media_cache_mb: int = _count(256, "Most decoded media kept for later turns, in MiB.")
    max_responses_mb: int = _count(128, "Most memory for what /v1/responses keeps, in MiB.")
    max_realtime_sessions: int = _count(64, "Most open sessions on /v1/realtime.")
    max_realtime_mb: int = _count(512, "Most memory for all Realtime conversations, in MiB.")
    max_calls_per_caller: int = _count(1, "Calls that one caller may hold while others wait.")
    call_silence: float = _seconds(60, "Seconds without speech that end a call while others wait.")
    max_wait: float = _seconds(600, "Longest wait for an engine, in seconds.")
    max_session: float = _seconds(3600, "Longest session, in seconds.")
    idle_timeout: float = _seconds(120, "Seconds of silence that end a session.")
    yield_after: float = _seconds(2, "Seconds for which a session may keep others waiting.")
    spare_idle: float = _seconds(600, "Idle seconds after which a die's second engine stops.")
    unload_after: float | None = _setting(
        float, None, "Idle seconds after which an engine stops until it is wanted.", minimum=1
    )
    legacy_idle: float = _seconds(10, "Seconds of silence after which a legacy caller yields.")
    send_timeout: float = _seconds(30, "Seconds that a client may leave output unread.")
    stall_timeout: float = _seconds(120, "Seconds without progress that mean a hung engine.")
    start_timeout: float = _seconds(900, "Seconds that an engine may take to load.")
    drain_timeout: float = _seconds(60, "Seconds that sessions get to finish at shutdown.")
    drain_grace: float = _setting(
        float, 0, "Seconds to go on taking clients at shutdown while /health says 503."
    )

    url: str | None = _setting(str, None, "Server to talk to [default: your running serve].")

    @property
    def models(self) -> Path:
        return self.model_dir or self.home / "models"


@cache
def specs() -> Mapping[str, Spec]:
    return {
        entry.name: Spec(name=entry.name, default=entry.default, **entry.metadata)
        for entry in fields(Settings)
        if entry.metadata
    }
