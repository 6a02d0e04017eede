"""What the engine takes from the messages of `/backend`, and what it drops."""

from typing import Any

from omni_ascend.simulator.api.fields import first_text, lenient

_HISTORY_MESSAGES, _HISTORY_BYTES = 8, 1200


class RefusalError(Exception):
    """Ends the session. The argument is the `reason` of `session.closed`."""


class InitMessage:
    def __init__(self, message: dict[str, Any]) -> None:
        if message.get("type") != "session.init":
            raise ValueError("expected type=session.init")
        if not isinstance(payload := message.get("payload"), dict):
            raise ValueError("missing payload")
        self.mode = lenient(payload, "mode", "full_duplex")
        if self.mode not in ("full_duplex", "turn_based"):
            raise ValueError(f"invalid mode: {self.mode} (expected full_duplex or turn_based)")
        self.use_tts = lenient(payload, "use_tts", True)
        self.voice = first_text(payload.get("voice"), "ref_audio", "ref_audio_base64")
        self.system_prompt = lenient(payload, "system_prompt", "")
        self.config = lenient(payload, "config", dict[str, Any]())


class InputMessage:
    def __init__(self, message: dict[str, Any]) -> None:
        if message.get("type") != "input.append":
            raise RefusalError("unexpected_message_type")
        if not isinstance(body := message.get("input"), dict):
            raise RefusalError("invalid_input")
        messages = body.get("messages")
        self.messages = list(map(ChatMessage, messages)) if isinstance(messages, list) else None
        self.audio = _audio(first_text(body, "audio_base64", "audio_data") or body.get("audio"))
        self.frames: list[str] = []
        for key in ("video_frames", "frame_base64_list", "frames"):
            self.frames += filter(None, map(_image, lenient(body, key, list[object]())))
        slice_limit = _slice_limit(body, len(self.frames))
        self.slice_limit = lenient(body.get("image"), "max_slice_nums", slice_limit)
        force_listen = lenient(body, "force_listen", False)
        self.force_listen = lenient(body.get("hints"), "force_listen", force_listen)
        self.streaming = lenient(body, "streaming", True)
        self.max_new_tokens = lenient(body.get("generation"), "max_new_tokens", 512)
        tts_enabled = lenient(body.get("tts"), "enabled", False)
        self.speech = tts_enabled or lenient(body, "use_tts_template", False)


class ChatMessage:
    def __init__(self, source: object) -> None:
        self.role = lenient(source, "role", "user")
        self.images: list[str] = []
        self.clips: list[str] = []
        self.has_video = False
        texts = [lenient(source, "content", "")]
        for part in lenient(source, "content", list[Any]()):
            match lenient(part, "type", ""):
                case "text":
                    texts.append(lenient(part, "text", ""))
                case "image":
                    self.images += filter(None, [_image(part)])
                case "image_url":
                    self.images += filter(None, [_image(lenient(part.get("image_url"), "url", ""))])
                case "audio":
                    self.clips += filter(None, [_audio(part)])
                case "video":
                    self.has_video |= bool(first_text(part, "data", "base64"))
        self.text = "\n".join(filter(None, texts))


def _slice_limit(body: dict[str, Any], frames: int) -> int:
    if "max_slice_nums" not in body:
        return lenient(body.get("hints"), "max_slice_nums", -1)
    value = body["max_slice_nums"]
    if isinstance(value, list) and frames in (0, len(value)):
        return lenient({"first": value[0] if value else None}, "first", -1)
    if value is not None and type(value) not in (int, float):
        raise RefusalError("invalid_input")
    return lenient(body, "max_slice_nums", -1)


def _image(source: object) -> str:
    return _payload(source, "image_base64")


def _audio(source: object) -> str:
    return _payload(source, "audio_base64", "audio_data")


def _payload(source: object, *aliases: str) -> str:
    text = source if isinstance(source, str) else first_text(source, "data", "base64", *aliases)
    head, comma, rest = text.partition(",")
    return rest if comma and "base64" in head else text


def system_text(messages: list[ChatMessage]) -> str:
    return "\n".join(each.text for each in messages if each.role == "system" and each.text)


def user_text(messages: list[ChatMessage], question: ChatMessage) -> bytes:
    """The text for an open user turn: a lone message whole, or a cut history as ChatML."""
    spoken = [each for each in messages if each.role != "system" and each.text]
    if len(spoken) <= 1 or not question.text:
        return question.text.encode()
    prompt = b""
    for index, message in enumerate(spoken[-_HISTORY_MESSAGES:]):
        if index == 0 and message.role != "user":
            prompt += b"<|im_end|>\n"
        if index or message.role != "user":
            prompt += f"<|im_start|>{message.role}\n".encode()
        text = message.text.encode()
        prompt += text[:_HISTORY_BYTES] + b"..." if len(text) > _HISTORY_BYTES else text
        if message is not question:
            prompt += b"<|im_end|>\n"
    return prompt
