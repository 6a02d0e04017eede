#!/usr/bin/env python3
"""Write stand-in weights (445 MB) that the real llama-omni-server can run on a CPU.

They exercise the engine and its protocols. They understand nothing: every turn gets the same
reply, and the speech is noise. In full duplex they listen while a chunk ends loud and speak when
it ends quiet. Run this with the Python of omni-ascend's environment.
"""

import argparse
from pathlib import Path

from stand_in import encoders, language, speech
from stand_in.sheet import sheet

from omni_ascend.simulator import layout

VOCODER_WRITERS = (
    speech.write_flow_encoder,
    speech.write_flow_matching,
    speech.write_flow_extra,
    speech.write_vocoder,
    speech.write_prompt_cache,
)


def write_stand_in(folder: Path, reply: str, *, llm_only: bool) -> None:
    with sheet(folder / layout.LLM, "llama") as out:
        percepts = language.write_llm(out, language.REPLIES[reply])
    if llm_only:
        return
    with sheet(folder / layout.AUDIO, "whisper") as out:
        encoders.write_audio(out, percepts)
    with sheet(folder / layout.VISION, "clip") as out:
        encoders.write_vision(out, percepts)
    with sheet(folder / layout.TTS, "llama") as out:
        speech.write_tts(out)
    with sheet(folder / layout.PROJECTOR, "projector") as out:
        speech.write_projector(out)
    for name, write in zip(layout.VOCODER, VOCODER_WRITERS, strict=True):
        with sheet(folder / name, "token2wav") as out:
            write(out)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="a folder that holds no GGUF files")
    parser.add_argument("--reply", choices=list(language.REPLIES), default="sentence")
    parser.add_argument("--llm-only", action="store_true", help="write only the file for -m")
    arguments = parser.parse_args()
    folder = arguments.folder
    # The file names are those of the real weights. A search does not enter linked folders.
    if any(folder.rglob("*.gguf")) or any(folder.glob("*/*.gguf")):
        parser.error(f"{folder} already holds GGUF files; choose an empty folder")
    write_stand_in(folder, arguments.reply, llm_only=arguments.llm_only)
    print(folder / layout.LLM)


if __name__ == "__main__":
    main()
