import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gguf
import soundfile

from omni_ascend.simulator import layout
from omni_ascend.simulator.files import write_simulated_install
from omni_ascend.simulator.model import vocabulary
from tests.support.engines import write_simulator_launcher
from tests.support.environment import REPO


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_the_install_is_ten_valid_models_and_three_sounds(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_simulated_install, [tmp_path] * 4))
    assert len(stamps(tmp_path)) == 13
    assert [len(gguf.GGUFReader(path).tensors) for path in tmp_path.rglob("*.gguf")] == [1] * 10
    sounds = [soundfile.info(path) for path in tmp_path.rglob("*.wav")]
    assert sorted(sound.frames for sound in sounds) == [16000, 16000, 96256]


def test_writing_again_repairs_only_what_is_damaged(tmp_path):
    write_simulated_install(tmp_path)
    voice = tmp_path / layout.DEFAULT_VOICE
    whole = voice.read_bytes()
    voice.write_bytes(b"cut")
    before = stamps(tmp_path)
    write_simulated_install(tmp_path)
    assert voice.read_bytes() == whole
    assert {path for path, _ in stamps(tmp_path).items() - before.items()} <= {voice}


def test_the_vocabulary_in_the_file_is_the_one_in_use(simulator):
    reader = gguf.GGUFReader(simulator.model_folder / layout.LLM)
    tokens, types = (
        reader.fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type")
    )
    kinds = {token.replace("▁", " "): kind for token, kind in zip(tokens, types, strict=True)}

    def of_kind(wanted):
        return {token for token, kind in kinds.items() if kind == wanted}

    assert len(kinds) == len(tokens)
    assert of_kind(gguf.TokenType.NORMAL) == {*vocabulary.WORDS, " "}
    assert of_kind(gguf.TokenType.CONTROL) == set(vocabulary.CONTROL_TOKENS)
    assert len(of_kind(gguf.TokenType.BYTE)) == 256


def test_the_launcher_runs_from_any_folder(tmp_path):
    launcher = write_simulator_launcher(tmp_path / "a b" / "llama-omni-server")
    result = subprocess.run([launcher, "--version"], cwd="/", capture_output=True, text=True)
    assert (result.returncode, result.stderr.splitlines()[0]) == (0, "version: 0 (simulated)")


def test_the_simulator_imports_nothing_heavy():
    code = "import sys, omni_ascend.simulator.__main__; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "aiohttp", "gguf"} & set(modules)


def test_the_stand_in_generator_never_overwrites_weights(tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / "MiniCPM-o-4_5-tts-F16.gguf").write_bytes(b"real")
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "tts").symlink_to(tmp_path / "weights")
    script = REPO / "scripts" / "make_stand_in.py"
    result = subprocess.run(
        [sys.executable, script, tmp_path / "models"], capture_output=True, text=True
    )
    assert result.returncode == 2
    assert "already holds GGUF files" in result.stderr
    assert [path.read_bytes() for path in stamps(tmp_path)] == [b"real"]
