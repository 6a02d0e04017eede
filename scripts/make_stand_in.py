#!/usr/bin/env python3
"""Write stand-in weights (450 MB) that the real llama-omni-server can run on a CPU.

They exercise the engine and its protocols. They understand nothing: every turn gets the same
sentence, unless its text holds a trigger from stand_in/replies.py, and the speech is noise. In full
duplex they listen while a chunk ends loud and speak when it ends quiet.
With --smol they give real, if poor, written answers, and no speech.

Run this with the Python of omni-ascend's environment.
"""

import argparse
from pathlib import Path

from stand_in import encoders, language, replies, smol, speech
from stand_in.sheet import sheet

from omni_ascend.simulator import layout

OTHER_MODELS = (layout.AUDIO, layout.VISION, layout.TTS, layout.PROJECTOR, *layout.VOCODER)
VOCODER_WRITERS = (
    speech.write_flow_encoder,
    speech.write_flow_matching,
    speech.write_flow_extra,
    speech.write_vocoder,
    speech.write_prompt_cache,
)


def link_other_models(folder: Path, source: Path) -> None:
    for name in OTHER_MODELS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to((source / name).absolute())


def write_other_models(folder: Path, percepts: language.Percepts, codes: int) -> None:
    with sheet(folder / layout.AUDIO, "whisper") as out:
        encoders.write_audio(out, percepts)
    with sheet(folder / layout.VISION, "clip") as out:
        encoders.write_vision(out, percepts)
    with sheet(folder / layout.TTS, "llama") as out:
        speech.write_tts(out, codes)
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
    parser.add_argument(
        "--reply", choices=list(replies.REPLIES), default="sentence", help="to every turn"
    )
    parser.add_argument(
        "--long-clips-degenerate", action="store_true", help="say only ? after 27 s of sound"
    )
    parser.add_argument(
        "--codes",
        type=int,
        default=speech.TTS_CODES_PER_CHUNK,
        choices=range(1, 500),
        metavar="1-499",
        help="of speech for every ten tokens; 25 make a second",
    )
    parser.add_argument(
        "--smol", action="store_true", help="download SmolLM2-135M as the language model"
    )
    rest = parser.add_mutually_exclusive_group()
    rest.add_argument("--llm-only", action="store_true", help="write only the file for -m")
    rest.add_argument(
        "--link-to", type=Path, metavar="FOLDER", help="link all other files to this stand-in set"
    )
    arguments = parser.parse_args()
    folder = arguments.folder
    # The file names are those of the real weights. A search does not enter linked folders.
    if any(folder.rglob("*.gguf")) or any(folder.glob("*/*.gguf")):
        parser.error(f"{folder} already holds GGUF files; choose an empty folder")
    source = arguments.link_to
    if source and (missing := [name for name in OTHER_MODELS if not (source / name).is_file()]):
        parser.error(f"{source} lacks {missing[0]}; name a whole stand-in set")
    with sheet(folder / layout.LLM, "llama") as out:
        if arguments.smol:
            percepts = smol.write_llm(out, smol.download())
        else:
            percepts = language.write_llm(
                out, arguments.reply, long_clips_degenerate=arguments.long_clips_degenerate
            )
    if source:
        link_other_models(folder, source)
    elif not arguments.llm_only:
        write_other_models(folder, percepts, arguments.codes)
    print(folder / layout.LLM)


if __name__ == "__main__":
    main()
