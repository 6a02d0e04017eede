"""What the engine logs about devices while it loads. The sizes and the chip are invented."""

import os
from pathlib import Path

from omni_ascend.simulator.control.knobs import Backend, Knobs
from omni_ascend.simulator.process import log
from omni_ascend.simulator.process.command_line import EngineFlags

_CHIP = "Ascend910B2"
_LOADER_VERBOSITY = 4
_SMALLEST_MIB = 8.0
_HOST_SHARE = 0.07  # the token embeddings stay in host memory


def device_list(knobs: Knobs) -> list[str]:
    return [f"  {name}: {_CHIP} (62432 MiB, 62000 MiB free)" for name in _devices(knobs)]


def log_language_model(path: Path, layers: int, options: EngineFlags, knobs: Knobs) -> None:
    if options.verbosity < _LOADER_VERBOSITY:
        return
    devices = _devices(knobs)
    size = max(path.stat().st_size / 2**20, _SMALLEST_MIB)
    offloaded = layers if options.gpu_layers < 0 else min(layers, options.gpu_layers)
    on_device = (
        size * (1 - _HOST_SHARE) * offloaded / layers if knobs.backend is Backend.CANN else 0
    )
    log.info(
        f"llama_model_loader: loaded meta data with 22 key-value pairs and 12 tensors from {path} "
        "(version GGUF V3 (latest))"
    )
    for name in devices:
        log.info(f"llama_model_load_from_file_impl: using device {name} ({_CHIP}) - 62000 MiB free")
    log.info("load_tensors: loading model tensors, this can take a while... (mmap = true)")
    if devices:
        log.info(f"load_tensors: offloaded {offloaded}/{layers} layers to GPU")
    log.info(f"load_tensors:   CPU_Mapped model buffer size = {size - on_device:8.2f} MiB")
    for name in devices if on_device else []:
        share = on_device / len(devices)
        log.info(f"load_tensors: {name:>12} model buffer size = {share:8.2f} MiB")
    log.info(f"llama_context: n_ctx         = {options.context}")
    home = "CANN0" if on_device else "CPU"
    log.info(f"llama_kv_cache: {home:>10} KV buffer size =     1.00 MiB")
    splits = {Backend.CPU: 1, Backend.CANN: 2, Backend.CANN_FALLBACK: 14 * layers}[knobs.backend]
    log.info(f"sched_reserve: graph splits = {splits}")


def log_vocoder(knobs: Knobs) -> None:
    if knobs.backend is not Backend.CPU:
        log.note("Token2Wav: CANN detected, flow_matching using NPU (gpu:0)")
    if chosen := os.environ.get("OMNI_VOC_DEVICE"):
        log.note(f"Token2Wav: vocoder device overridden by OMNI_VOC_DEVICE={chosen}")
    elif knobs.backend is Backend.CPU:
        log.note("Token2Wav: no GPU backend, vocoder using CPU for better performance")
    else:
        log.note("Token2Wav: CANN detected, vocoder using NPU (gpu:0)")
    if knobs.backend is Backend.CANN_FALLBACK:
        log.note("Token2Wav: GPU init failed, trying CPU mode...")
    device = encoder_device(knobs)
    log.plain(f"flowGGUFModelLoader: init_backend device=gpu:0, gpu_idx=0, backend={device}")


def _devices(knobs: Knobs) -> list[str]:
    count = 0 if knobs.backend is Backend.CPU else knobs.device_count
    return [f"CANN{index}" for index in range(count)]


def encoder_device(knobs: Knobs) -> str:
    return "CANN0" if knobs.backend is Backend.CANN else "CPU"
