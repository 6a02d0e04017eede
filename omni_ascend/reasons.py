"""Every name by which a failure or a warning is known to programs."""

from enum import StrEnum, auto
from typing import Self

# Whether sending the same request again can help.
RETRY, FINAL = True, False


class Reason(StrEnum):
    """A member is the string of its own name in lower case, which is what crosses the network."""

    status: int
    retry_helps: bool
    meaning: str

    def __new__(cls, name: str, status: int, retry_helps: bool, meaning: str) -> Self:
        reason = str.__new__(cls, name)
        reason._value_ = name
        reason.status, reason.retry_helps, reason.meaning = status, retry_helps, meaning
        return reason

    def __repr__(self) -> str:
        return repr(self.value)

    # The request cannot be used.
    INVALID_INPUT = auto(), 400, FINAL, "A field is missing, or has the wrong type or value."
    INVALID_JSON = auto(), 400, FINAL, "A message is not valid JSON in UTF-8."
    INVALID_BASE64 = auto(), 400, FINAL, "A medium is not valid base64."
    INVALID_FORM = auto(), 400, FINAL, "An upload is not a whole multipart form."
    INVALID_MEDIA = auto(), 400, FINAL, "A file is empty, damaged or of the wrong kind."
    INVALID_SCHEMA = auto(), 400, FINAL, "A JSON Schema is wrong, too large or not self-contained."
    PREFILL_FAILED = auto(), 400, FINAL, "The engine could not read a picture."
    REMOTE_URL = auto(), 400, FINAL, "A medium is a URL, and the server fetches none."
    EMPTY_MESSAGES = auto(), 400, FINAL, "There is nothing to answer or to read aloud."
    MISSING_AUDIO = auto(), 400, FINAL, "A chunk of a call lacks `input.audio`."
    MODE_MISMATCH = auto(), 400, FINAL, "The request is for the other kind of session."
    UNEXPECTED_MESSAGE_TYPE = auto(), 400, FINAL, "A WebSocket message is of the wrong type."
    UNSUPPORTED_PARAMETER = auto(), 400, FINAL, "A parameter cannot be honoured."
    UNSUPPORTED_PART = auto(), 400, FINAL, "A part of a message is of an unknown type."
    UNSUPPORTED_VALUE = auto(), 400, FINAL, "A value is not among those offered."
    UNKNOWN_LANGUAGE = auto(), 400, FINAL, "There is no prompt for that language."
    SPEECH_UNAVAILABLE = auto(), 400, FINAL, "This server cannot speak."
    SPEAKERS_UNAVAILABLE = auto(), 400, FINAL, "This server cannot tell speakers apart."
    UNKNOWN_VOICE = auto(), 400, FINAL, "No stored voice has that name."
    VOICE_UNUSABLE = auto(), 400, FINAL, "A stored voice is damaged, or not for this engine."
    VISION_UNAVAILABLE = auto(), 400, FINAL, "The server or engine cannot see pictures."
    CALLS_DISABLED = auto(), 400, FINAL, "This server takes no calls (`--no-calls`)."
    INPUT_CRASHES_ENGINE = auto(), 400, FINAL, "This input has just crashed the engine twice."
    NO_SHARED_DISK = auto(), 400, FINAL, "Legacy calls need the server's disk for media."
    LEGACY_NOT_BALANCED = auto(), 400, FINAL, "Legacy calls cannot pass the load balancer."
    MEDIA_MISSING = auto(), 409, FINAL, "A part named by `media_id` must be sent again."
    NO_CONVERSATION = auto(), 409, FINAL, "A legacy caller must call `omni_init` first."
    NOT_FOUND = auto(), 404, FINAL, "There is no such route or session."
    PREVIOUS_RESPONSE_NOT_FOUND = auto(), 400, FINAL, "The response to go on from is not kept."
    METHOD_NOT_ALLOWED = auto(), 405, FINAL, "The route takes another HTTP method."

    # On /v1/realtime. Its clients know the long names from OpenAI.
    ITEM_NOT_FOUND = auto(), 404, FINAL, "The conversation has no item with that id."
    ITEM_RETRIEVE_INVALID_ITEM_ID = auto(), 404, FINAL, "The item to retrieve is not there."
    INPUT_AUDIO_BUFFER_COMMIT_EMPTY = auto(), 400, FINAL, "There is no sound to commit."
    CONVERSATION_ALREADY_HAS_ACTIVE_RESPONSE = auto(), 409, RETRY, "A reply is being made."
    RESPONSE_CANCEL_NOT_ACTIVE = auto(), 409, FINAL, "There is no reply to cancel."
    CONVERSATION_FULL = auto(), 400, FINAL, "Too many items wait for an answer."
    HISTORY_TRIMMED = auto(), 400, FINAL, "Earlier items gave way to later ones."

    # A limit was passed.
    CONTEXT_EXCEEDED = auto(), 400, FINAL, "The prompt does not fit `--context`."
    AUDIO_TOO_LONG = auto(), 400, FINAL, "There is more sound than `--max-audio-seconds`."
    IMAGE_TOO_LARGE = auto(), 400, FINAL, "A picture is past `--max-image-pixels`."
    DOCUMENT_TOO_LARGE = auto(), 400, FINAL, "A document is too large, or too costly to read."
    STRING_ABOVE_MAX_LENGTH = auto(), 400, FINAL, "A text to read aloud is too long."
    JSON_TOO_COMPLEX = auto(), 400, FINAL, "The JSON has too many values or levels."
    JSON_TOO_DEEP = auto(), 400, FINAL, "The JSON is nested past `--max-json-depth`."
    SCHEMA_TOO_COMPLEX = auto(), 400, FINAL, "Checking a reply against its schema takes too long."
    MESSAGE_TOO_LARGE = auto(), 413, FINAL, "A message is past `--max-message-mb`."
    UPLOAD_TOO_LARGE = auto(), 413, FINAL, "A recording is past `--max-upload-mb`."
    INPUT_BACKLOG = auto(), 400, FINAL, "Input was sent faster than it is answered."
    IDLE_TIMEOUT = auto(), 400, FINAL, "The client was silent for `--idle-timeout`."
    SESSION_TOO_LONG = auto(), 400, FINAL, "The session lasted `--max-session`."
    SLOW_READER = auto(), 400, FINAL, "Output lay unread for `--send-timeout`."

    # The caller may not.
    INVALID_API_KEY = auto(), 401, FINAL, "The key is missing or wrong, or has expired."
    DAILY_LIMIT_REACHED = auto(), 429, FINAL, "The key has used its `--tokens-per-day`."
    READ_ONLY_KEY = auto(), 403, FINAL, "The key may only read `/metrics` and `/status`."
    FORBIDDEN_HOST = auto(), 403, FINAL, "The host name needs `--allow-host` or a key."
    FORBIDDEN_ORIGIN = auto(), 403, FINAL, "The page's origin needs `--allow-origin`."
    FORBIDDEN_PATH = auto(), 403, FINAL, "A legacy path is outside `--media-root`."

    # The server cannot take it now.
    BUSY = auto(), 429, RETRY, "Another caller is in the way."
    QUEUE_FULL = auto(), 429, RETRY, "`--max-queue` clients already wait."
    QUEUE_TIMEOUT = auto(), 429, RETRY, "No engine came free within `--max-wait`."
    WAITING_MEMORY_FULL = auto(), 429, RETRY, "Waiting input fills `--max-waiting-mb`."
    REALTIME_MEMORY_FULL = auto(), 429, RETRY, "Realtime sessions fill `--max-realtime-mb`."
    SPOOL_FULL = auto(), 429, RETRY, "Other uploads fill the room for them."
    TOO_MANY_CALLS = auto(), 429, RETRY, "A call past `--max-calls-per-caller` gave way to others."
    CALL_SILENT = auto(), 429, RETRY, "A call was silent for `--call-silence` while others waited."
    LOADING = auto(), 503, RETRY, "The model is being loaded."
    UNAVAILABLE = auto(), 503, RETRY, "The server cannot take requests now."
    UNREACHABLE = auto(), 503, RETRY, "Nothing answers at the address."
    SHUTTING_DOWN = auto(), 503, RETRY, "The server is stopping."
    NO_ENGINE = auto(), 503, RETRY, "No engine is running; see `status`."
    NPU_MEMORY_TAKEN = auto(), 503, RETRY, "Another job took the die while the engine slept."
    NO_HOST = auto(), 503, RETRY, "The load balancer has no ready host."
    DISK_FULL = auto(), 503, RETRY, "The disk of the server's home folder is full."
    SPOOL_FAILED = auto(), 503, RETRY, "The server cannot store an upload."

    # The engine or the model failed.
    ENGINE_FAILED = auto(), 502, RETRY, "The engine did something unexpected."
    ENGINE_CRASHED = auto(), 502, FINAL, "The engine died, and is being restarted."
    ENGINE_STALLED = auto(), 502, FINAL, "The engine hung, or was too slow to load."
    CRASH_LOOP = auto(), 502, FINAL, "The engine keeps failing to start."
    CPU_FALLBACK = auto(), 502, FINAL, "The model is on the CPU, not the NPU."
    OMNI_INIT_FAILED = auto(), 502, FINAL, "The engine could not load its models."
    CONNECTION_LOST = auto(), 502, RETRY, "The host hung up before it had answered."
    TIMEOUT = auto(), 504, FINAL, "The host has stopped answering."
    DEGENERATE_OUTPUT = auto(), 502, RETRY, "The reply fell into a loop or a flood."
    RUNAWAY_REPLY = auto(), 502, RETRY, "The model ran on far past its task."
    SOUND_TRACK_LEFT_OUT = auto(), 400, FINAL, "Of a file's sound tracks, only one was heard."
    FEWER_TILES = auto(), 400, FINAL, "Pictures got fewer tiles, since the context is short."
    FIGURES_LEFT_OUT = auto(), 400, FINAL, "A PDF's pages went as text, without their pictures."
    ENCODING_GUESSED = auto(), 400, FINAL, "A text file is not Unicode, and may have been misread."
    EMPTY_REPLY = auto(), 502, RETRY, "The model ended its turn without a word."
    EMPTY_ANSWER = auto(), 502, RETRY, "A question of `check` or `bench` got no answer."
    INVALID_TOOL_CALL = auto(), 502, FINAL, "Asked twice, the model made no call that fits a tool."
    NO_TOOL_CALL = auto(), 502, FINAL, "Asked twice, the model did not make the demanded call."
    INVALID_JSON_REPLY = auto(), 502, FINAL, "Asked twice, the model did not give the JSON wanted."
    NO_SPEECH = auto(), 502, RETRY, "A reply came without its speech."
    SPEECH_INCOMPLETE = auto(), 502, RETRY, "The speech stops before the text does."
    SPEECH_NOT_SAVED = auto(), 500, RETRY, "Legacy speech files could not be written."
    INTERNAL_ERROR = auto(), 500, RETRY, "The gateway has a bug; see `logs`."

    # Notices in a Live call, which goes on.
    QUEUED = auto(), 429, RETRY, "The call waits for an engine."
    IGNORED_PARAMETER = auto(), 400, FINAL, "A field of `session.start` has no effect."
    BEHIND_REAL_TIME = auto(), 503, RETRY, "The model hears or speaks more slowly than real time."
    CALL_RESTARTED = auto(), 502, RETRY, "After an engine's failure, the call has begun afresh."

    # On the machine where a command runs.
    FAILED = auto(), 500, FINAL, "Any other failure; the message explains it."
    WRONG_USAGE = auto(), 500, FINAL, "A flag, variable or setting is wrong."
    TEXT_NOT_READ = auto(), 400, FINAL, "Part of a text, such as a comment, was not read aloud."
    CLIP_SILENT = auto(), 400, FINAL, "The recording for a voice has no speech."
    CLIP_TOO_SHORT = auto(), 400, FINAL, "The recording for a voice has too little speech."
    CLIP_CLIPPED = auto(), 400, FINAL, "The recording for a voice is distorted by its loudness."
    NO_SOUND_DEVICE = auto(), 500, FINAL, "A microphone or loudspeaker does not work."
    NO_SOUND_LIBRARY = auto(), 500, FINAL, "The extra `mic` or PortAudio is missing."
    NPU_HELD = auto(), 500, FINAL, "Another container holds the NPU."
    NPU_NONE_LISTED = auto(), 500, FINAL, "npu-smi lists no device."
    NPU_SMI_FAILED = auto(), 500, FINAL, "npu-smi cannot be run, or ended with an error."
    NPU_SMI_MISSING = auto(), 500, FINAL, "There is Ascend hardware, but no npu-smi."
    NPU_SMI_TIMEOUT = auto(), 500, FINAL, "npu-smi does not answer."
    NPU_SMI_UNKNOWN_LAYOUT = auto(), 500, FINAL, "npu-smi's table cannot be read."
    VISIBLE_DEVICES_INVALID = auto(), 500, FINAL, "ASCEND_RT_VISIBLE_DEVICES is wrong."
    TOOLKIT_NOT_FOUND = auto(), 500, FINAL, "The CANN toolkit is not where it was said to be."
    SET_ENV_FAILED = auto(), 500, FINAL, "The toolkit's set_env.sh failed."
