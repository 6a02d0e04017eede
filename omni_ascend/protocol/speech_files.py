"""The names under which the engine keeps a spoken reply.

No event marks the last piece of speech. Only the flag does, written just after that piece.
"""

DONE_FLAG = "generation_done.flag"
PIECES = "wav_*.wav"
# A full-duplex call has no folders for its rounds.
CALL_FOLDER = "tts_wav"
ANY_ROUND = "round_*/tts_wav"
# Under the engine's TMPDIR, with a folder for each WebSocket session.
SESSIONS = "omni_ws"


def round_folder(round_number: int) -> str:
    return f"round_{round_number:03d}/tts_wav"


def first_piece(round_number: int) -> int:
    return 1000 * round_number


def piece_name(number: int) -> str:
    return f"wav_{number}.wav"
