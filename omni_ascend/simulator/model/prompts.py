"""The engine's prompt templates. Their exact bytes decide the position counts."""

from dataclasses import dataclass

SYSTEM = "<|im_start|>system\n"
USER = "<|im_start|>user\n"
END = "<|im_end|>\n"
ASSISTANT = END + "<|im_start|>assistant\n<think>\n\n</think>\n\n"
AUDIO_START, AUDIO_END = "<|audio_start|>", "<|audio_end|>"

_TEXT_SYSTEM = "你是一个有用的助手。请准确、清晰地回答用户问题。"
_DUPLEX_SYSTEM = "Streaming Duplex Conversation! You are a helpful assistant."
_CLONE = "模仿音频样本的音色并生成新的内容。"
_PERSONA = (
    "你的任务是用这种声音模式来当一个助手。请认真、高质量地回复用户的问题。"
    "请用高自然度的方式和用户聊天。"
)
_MAKER = "你是由面壁智能开发的人工智能助手：面壁小钢炮。"
# What a reply does not mention, since nobody chose it. The last one is the model's English default.
STOCK_TEXTS = (
    _TEXT_SYSTEM, _DUPLEX_SYSTEM, _CLONE, _PERSONA, _PERSONA + _MAKER,
    "Clone the voice in the provided audio prompt.",
)  # fmt: skip


@dataclass
class Template:
    """The system turn, in the two halves that stand before and after the voice sample."""

    opening: str
    closing: str

    def halves(self) -> tuple[str, str]:
        """A half that does not start with a marker is taken for a user's turn."""
        opening, closing = (
            half if half.startswith("<|") else USER + half for half in (self.opening, self.closing)
        )
        return opening, closing


def text_template(system: str) -> Template:
    return Template(SYSTEM + (system or _TEXT_SYSTEM), END + USER)


def speech_template(*, audio_only: bool = False) -> Template:
    persona = _PERSONA + _MAKER if audio_only else _PERSONA
    return Template(f"{SYSTEM}{_CLONE}\n{AUDIO_START}", AUDIO_END + persona + END + USER)


def duplex_template() -> Template:
    return Template(f"{SYSTEM}{_DUPLEX_SYSTEM}\n{AUDIO_START}", AUDIO_END + END)
