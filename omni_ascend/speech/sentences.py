"""Cut a text into pieces that the model can read aloud in one turn each."""

import re
import unicodedata

from omni_ascend.speech.text_diff import UNSPACED

# About 20 s of speech: 300 English letters, or 100 Chinese characters. In any script that is
# under the 204 tokens that a spoken reply may have at the smallest context.
LONGEST_PIECE = 300
_SYLLABLE_LENGTH = 3
# Greek, Hindi or Thai can take a token for each letter.
_NON_LATIN_LENGTH = 2
_LAST_LATIN = "\u024f"
_CLOSERS = r"""[”’"'）)\]】》」』]*"""
# These lead on to a name or a number. A capital is an initial.
_LEADING = (
    "Mr Mrs Ms Dr Prof St Mt Gen Gov Sen Rev Capt Lt Col Sgt No Fig Eq Vol Ch Sec pp vs cf approx "
    r"Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec e\.g i\.e [A-Z]"
)
# These may also end a sentence, which only the next word can show.
_TRAILING = r"[a-z]\.[a-z] etc al Inc Ltd Co Corp Jr Sr Ave Rd Dept Mon Tue Wed Thu Fri"
_OPENING_WORD = r"(?:The|Then|There|This|That|It|I|We|You|He|She|They|But|And|So|If|Please)\b"


def _not_after(abbreviations: str, ending: str = "") -> str:
    return "".join(rf"(?<!\b{short}{ending})" for short in abbreviations.split())


_FULL_STOP = rf"(?=\.){_not_after(_LEADING)}(?:{_not_after(_TRAILING)}\.|\.(?=\s+{_OPENING_WORD}))"
_NUMERAL = r"\d〇零一二两三四五六七八九十百千万亿"
# A cut falls at the end of a match.
SENTENCE_END = re.compile(
    rf"(?:[。！？][。！？!?…]*{_CLOSERS}|(?:[!?…]|{_FULL_STOP}){_CLOSERS}(?=\s|[\u3400-\u9fff])"
    r"|\n[^\S\n]*\n)\s*"
)
# Not inside 12,800, 10：30 or 2019—2020.
CLAUSE_END = re.compile(
    rf"(?!(?<=\d)(?:[：—]\d|，\d{{3}}(?!\d)))(?:[，、；：]|[,;:](?!\d)|—+){_CLOSERS}\s*"
)
# A space that parts no number from its unit, and no abbreviation from what follows.
LOOSE_SPACE = re.compile(
    r"(?<![\d\s])(?=\s)" + _not_after(f"{_LEADING} {_TRAILING}", r"\.") + r"\s+"
)
SPACE = re.compile(r"\s+")
# Chinese may break beside any character, but punctuation stays with its words, and a number whole
# and with its unit.
WORD_END = re.compile(
    rf"\s+|(?<![{_NUMERAL}第])(?!(?<=[{_NUMERAL}]点)[{_NUMERAL}])"
    rf"(?:(?<=[{UNSPACED}])(?=[\w“‘（《「『])|(?<=\w)(?=[{UNSPACED}]))"
)
# For Thai or an address: before any letter that is not inside a Latin word or a number.
LETTER = re.compile(r"(?=[^\W_])(?!(?<=[\dA-Za-z.,:-])[\dA-Za-z])")
_BEST_BREAKS_FIRST = (
    SENTENCE_END, re.compile(r"\n\s*"), CLAUSE_END, LOOSE_SPACE, SPACE, WORD_END, LETTER
)  # fmt: skip
# The "2." that opens a line or a sentence belongs to what follows.
_LIST_NUMBER = re.compile(
    r"(?:^|(?<=[.:;!?]\s)|(?<=[。：；！？]))[ \t]*\d{1,3}[.)、](?!\d)[ \t]*+(?=\S)", re.MULTILINE
)


def split_for_reading(text: str) -> list[str]:
    """As many whole sentences to a piece as fit. Joined, the pieces are `text` again.

    A piece has nothing to pronounce only if the text has a long run of nothing to pronounce.
    """
    pieces = []
    start = 0
    while start < len(text):
        end = _end_of_piece(text, start)
        pieces.append(text[start:end])
        start = end
    return pieces


def breaks_in(text: str, pattern: re.Pattern[str]) -> list[int]:
    """The places where `pattern` allows a cut that leaves something to pronounce on both sides."""
    spoken = [at for at, character in enumerate(text) if character.isalnum()]
    ends = {match.end() for match in pattern.finditer(text)}
    ends -= {match.end() for match in _LIST_NUMBER.finditer(text)}
    return sorted(end for end in ends if spoken and spoken[0] < end <= spoken[-1])


def reading_length(text: str) -> int:
    """In letters. A Chinese character or a digit takes as long to say as several."""
    return sum(map(_length, text))


def pronounceable(text: str) -> bool:
    return any(map(str.isalnum, text))


def is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF"


def _length(character: str) -> int:
    if is_wide(character) or character.isdigit():
        return _SYLLABLE_LENGTH
    is_letter = unicodedata.category(character)[0] in "LM"
    return _NON_LATIN_LENGTH if is_letter and character > _LAST_LATIN else 1


def _end_of_piece(text: str, start: int) -> int:
    limit, length = start, 0
    while limit < len(text) and (length := length + _length(text[limit])) <= LONGEST_PIECE:
        limit += 1
    if limit == len(text):
        return limit
    ahead = text[start : limit + LONGEST_PIECE]
    for pattern in _BEST_BREAKS_FIRST:
        if ends := [start + end for end in breaks_in(ahead, pattern) if start + end <= limit]:
            return ends[-1]
    # Leave the next piece a word rather than a lone full stop, and an accent with its letter.
    whole = (end for end in range(limit, (start + limit) // 2, -1) if text[end].isalnum())
    return next(whole, limit)
