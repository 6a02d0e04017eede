import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.engine.placement import UNKNOWN, read_placement


def model(*buffers):
    lines = ["llama_model_loader: loaded meta data with 9 tensors from /m/a b.gguf (version 3)"]
    lines += ["load_tensors: offloaded 37/37 layers to GPU"]
    lines += [
        f"load_tensors: {name:>12} model buffer size = {mib:8.2f} MiB" for name, mib in buffers
    ]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("buffers", "place"),
    [
        ([("CPU_Mapped", 1187), ("CANN0", 14438)], "CANN0"),
        ([("CANN0", 7000), ("CANN1", 7400), ("CPU", 1187)], "CANN0+CANN1"),
        ([("CPU_Mapped", 4789), ("CANN0", 1.2)], "CPU"),
        ([("CANN_Host", 4789), ("CANN0", 1.2)], "CPU"),
        ([("CPU_REPACK", 3000), ("AMX", 1000), ("CANN0", 3500)], "CPU"),
        ([], UNKNOWN),
    ],
)
def test_buffers_decide_and_offloaded_layers_do_not(buffers, place):
    assert read_placement(model(*buffers))["llm"] == place


def test_a_trial_load_without_buffers_is_not_the_language_model():
    log = model(("CANN0", 0)) + model(("CANN0", 14438)) + model(("CPU_Mapped", 1100))
    placement = read_placement(log)
    assert (placement["llm"], placement["tts"]) == ("CANN0", "CPU")


@pytest.mark.parametrize(
    ("log", "flow", "vocoder"),
    [
        ("CANN detected, flow_matching using NPU\nCANN detected, vocoder using NPU", "NPU", "NPU"),
        ("flow_matching暂用CPU\nnon-CUDA backend, vocoder using CPU", "CPU", "CPU"),
        ("vocoder using NPU\nGPU init failed, trying CPU mode", "CPU", "CPU"),
        (
            "vocoder using NPU\ninit_backend device=gpu:0, gpu_idx=0, backend=CANN0\n"
            "voc_hg2_model: CPU backend using 8 threads",
            "CANN0",
            "CPU",
        ),
    ],
)
def test_speech_goes_by_what_was_done_else_by_what_was_meant(log, flow, vocoder):
    placement = read_placement(log)
    assert (placement["flow"], placement["vocoder"]) == (flow, vocoder)


def test_audio_is_inferred_from_vision_only_where_both_choose_alike(monkeypatch):
    vision = "vision_ctx: vision using CANN0 backend\n"
    assert read_placement(vision)["audio"] == "CANN0 (inferred)"
    assert read_placement("CLIP using CPU backend\n" + vision)["audio"] == "CPU"
    assert read_placement("")["audio"] == UNKNOWN
    monkeypatch.setenv("MTMD_BACKEND_DEVICE", "CPU")
    assert read_placement(vision)["audio"] == UNKNOWN


@given(st.text("abcxyz.0123 -_", max_size=12))
def test_other_words_in_the_log_are_never_repeated(words):
    log = f"vision using {words} backend\n{words} model buffer size = 9 MiB\n"
    log += f"CANN0 model buffer size = {words} MiB"
    assert set(read_placement(log).values()) <= {UNKNOWN, "CANN0"}
