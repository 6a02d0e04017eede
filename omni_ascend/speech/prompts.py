"""The turns that make a chat model transcribe a recording or read a text aloud."""

import re
from dataclasses import dataclass, replace

from omni_ascend.errors import RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import Clip, Message, Text, Turn, Voice
from omni_ascend.reasons import Reason
from omni_ascend.speech.sentences import reading_length

# The wording of the model's own documentation. It answers in the language of the prompt.
_TRANSCRIBE_CHINESE = "请仔细听这段音频片段，并将其内容逐字记录。"
_TRANSCRIBE_TRADITIONAL = "請仔細聽這段音訊片段，並將其內容逐字記錄。請使用繁體字。"
_TRANSCRIBE = "Please listen to the audio snippet carefully and transcribe the content."
_TRANSLATE = "Please listen to the audio snippet carefully and translate the content into English."
_READER = "请用这种声音风格来为用户提供帮助。 直接作答，不要有冗余内容"
# The documentation asks so for English too.
_READ = "请朗读以下内容。 "
_CUE_CHINESE = "（现在请按照你的设定开口说话。）"
_CUE = "(It is your turn to speak. Follow your instructions.)"

# Enough for a piece of the fastest speech, and no more: a model that loops must soon stop.
_TRANSCRIPT_TOKENS = 768
_SPARE_READING_TOKENS = 256
_HAN = re.compile(r"[\u3400-\u9fff]")
_LANGUAGES = {
    "ar": "Arabic", "bg": "Bulgarian", "bn": "Bengali", "bo": "Tibetan", "ca": "Catalan",
    "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek", "en": "English",
    "es": "Spanish", "fa": "Persian", "fi": "Finnish", "fr": "French", "he": "Hebrew",
    "hi": "Hindi", "hr": "Croatian", "hu": "Hungarian", "id": "Indonesian", "it": "Italian",
    "ja": "Japanese", "kk": "Kazakh", "km": "Khmer", "ko": "Korean", "lo": "Lao",
    "mn": "Mongolian", "ms": "Malay", "my": "Burmese", "nl": "Dutch", "no": "Norwegian",
    "pl": "Polish", "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sk": "Slovak",
    "sr": "Serbian", "sv": "Swedish", "sw": "Swahili", "ta": "Tamil", "th": "Thai",
    "tl": "Tagalog", "tr": "Turkish", "ug": "Uyghur", "uk": "Ukrainian", "ur": "Urdu",
    "vi": "Vietnamese", "yue": "Cantonese", "zh": "Chinese",
}  # fmt: skip
_CODES = {
    **{code: code for code in _LANGUAGES},
    **{name.lower(): code for code, name in _LANGUAGES.items()},
    **dict.fromkeys(("cmn", "cn", "zho", "mandarin", "中文", "汉语", "普通话"), "zh"),
    **dict.fromkeys(("eng", "英文", "英语"), "en"),
    "粤语": "yue",
}
_TRADITIONAL = "zh-Hant"
_TRADITIONAL_NAMES = ("traditional chinese", "繁體中文", "繁体中文")
_TRADITIONAL_TAGS = ("hant", "tw", "hk", "mo")


def language_code(language: str | None) -> str | None:
    """`zh` for zh-CN or Chinese, `zh-Hant` for zh-TW. None leaves the language to the model."""
    key, *tags = re.split(r"[-_.]", (language or "").strip().lower())
    # A script comes before a region, and overrules it.
    traditional = bool(tags) and tags[0] in _TRADITIONAL_TAGS
    if key in _TRADITIONAL_NAMES or (_CODES.get(key) == "zh" and traditional):
        return _TRADITIONAL
    if key in ("", "auto"):
        return None
    if key not in _CODES:
        raise RefusedError(
            phrase(
                "There is no prompt for the language {language!r}.", language=(language or "")[:40]
            ),
            "Give a code or a name, such as zh, en or French, or leave the language out.",
            reason=Reason.UNKNOWN_LANGUAGE,
        )
    return _CODES[key]


def default_language(setting: str | None, own_language: str) -> str:
    """Never `en` unasked: the English prompt alone also tells the model to translate Chinese."""
    return language_code(setting or ("zh" if own_language == "zh" else None)) or "auto"


def without_script(code: str) -> str:
    return code.partition("-")[0]


@dataclass(frozen=True)
class Question:
    """What the model is asked about every piece of a recording."""

    language: str | None = None
    # The text comes in English.
    translate: bool = False
    # Names and terms that the recording may contain.
    hint: str = ""

    @property
    def prompt(self) -> str:
        code, hint = language_code(self.language), self.hint.strip()
        if code == "zh" and not self.translate:
            terms = f"录音中可能出现的内容：{hint}\n" if hint else ""
            return terms + _TRANSCRIBE_CHINESE
        if code == _TRADITIONAL and not self.translate:
            terms = f"錄音中可能出現的內容：{hint}\n" if hint else ""
            return terms + _TRANSCRIBE_TRADITIONAL
        prompt = _TRANSLATE if self.translate else _TRANSCRIBE
        if code and code != "en":
            prompt += f" The speech is in {_LANGUAGES[without_script(code)]}."
        if code != "en" and not self.translate:
            prompt += " Write it in the language that is spoken, without translating."
        return f"The recording may mention: {hint}\n{prompt}" if hint else prompt

    def about(self, audio: Clip) -> Turn:
        return Turn((Message("user", (Text(self.prompt), audio)),), max_tokens=_TRANSCRIPT_TOKENS)

    def or_in(self, default: str | None) -> "Question":
        """In a server's default language, unless it names its own, `auto` too, or translates."""
        named = self.translate or (self.language or "").strip()
        return replace(self, language=language_code(self.language if named else default))


def reading_turn(text: str, voice: Voice | None = None, *, style: str = "") -> Turn:
    """`text` is one piece from `split_for_reading`; `style` says in words how to read it."""
    return Turn(
        (Message("user", (Text(_READ + text.strip()),)),),
        system=f"{_READER}\n{style.strip()}".strip(),
        # A token is at least a byte, and the model may spell out figures.
        max_tokens=max(len(text.encode()), reading_length(text)) + _SPARE_READING_TOKENS,
        speak=True,
        voice=voice,
        # The engine's 1.1 works against stopping where the text does.
        length_penalty=1.0,
    )


def with_cue_to_speak(turn: Turn) -> Turn:
    """The model only ever answers, so for a greeting it is given something to answer."""
    if turn.messages and turn.messages[-1].role == "user":
        return turn
    context = turn.system + "".join(part.text for part in turn.parts if isinstance(part, Text))
    cue = Message("user", (Text(_CUE_CHINESE if _HAN.search(context) else _CUE),))
    return replace(turn, messages=(*turn.messages, cue))
