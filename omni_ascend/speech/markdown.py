"""The words of a Markdown text, without the marks that nobody wants to hear.

Plain text comes this way too. So where a renderer would drop something that may be words, it stays.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, reference
from markdown_it.token import Token

_FRONT_MATTER = re.compile(
    r"\A(---|\+\+\+) *\n[A-Za-z_][\w-]*(?::| ?=).*?\n\1 *(?:\n|\Z)", re.DOTALL
)
_HIDDEN_HTML = re.compile(r"<!--.*?-->|<(script|style)\b.*?</\1>", re.DOTALL | re.IGNORECASE)
_TAG = re.compile(r"</?([A-Za-z][A-Za-z\d-]*)|<(!doctype|\?xml)", re.IGNORECASE)
_ALT = re.compile(r"""\salt=(["'])(.*?)\1""", re.DOTALL)
# Any other tag counts only if the text also closes it: List<String> is words.
_UNCLOSED_TAGS = "br hr img p li meta link input source !doctype ?xml"
_TAGS_WITHIN_A_LINE = "a b i u s em strong span code font mark sub small kbd del ins abbr"
_ADDRESS = re.compile(r"^(?:#|mailto:|tel:)|/|\w\.[A-Za-z]")
_LABEL = r"\[([^\[\]]+)\]"
_FOOTNOTE = re.compile(r"\[\^([^\s\[\]]+)\](:?)")
_TABLE_RULE = re.compile(r"^(?=.*\|)(?=.*-)[-|: \t]+$", re.MULTILINE)
# CommonMark does not see the bold in **注意：**正文, which Chinese writers mean as such.
_MISSED_BOLD = re.compile(r"(?<!\*)\*\*(?![，、。 ])(?=[^*\n]*[^\0-\x7f])([^*\n]+)\*\*")
_CHECKBOX = re.compile(r"^\[[ xX]\] ")
_NAME_OF_LANGUAGE = re.compile(r"[\w+#-]*", re.ASCII)
_ENDS_IN_OPERAND = re.compile(r"[0-9A-Za-z)]\Z")
# The parser drops what is nested this deep.
_DEEPEST = 99


@dataclass(frozen=True)
class Prose:
    text: str
    # Words that a reader of the rendered page would not see either.
    hidden: tuple[str, ...] = ()


def without_markdown(text: str) -> Prose:
    """Numbers of lists, code, footnotes and the words of links stay."""
    return _Document(re.sub(r"\r\n?", "\n", text).removeprefix("\ufeff")).prose()


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """The brackets of [注意](见附录) hold words."""
        return bool(_ADDRESS.search(url))


class _Document:
    def __init__(self, text: str) -> None:
        self._text = text
        self._hidden: list[str] = []
        self._cited = {label.casefold() for label in re.findall(_LABEL + "(?!:)", text)}
        self._footnotes = {label for label, colon in _FOOTNOTE.findall(text) if colon}
        self._tags = {*_UNCLOSED_TAGS.split(), *re.findall(r"</([a-z\d-]+)\s*>", text.lower())}
        self._links: dict[str, Any] = {}
        # Its tables drop the cells that the heading has no column for.
        self._parser = _Parser("js-default", {"html": True}).disable("table")
        self._parser.block.ruler.at("reference", self._link_definition)

    def prose(self) -> Prose:
        tokens = self._parser.parse(_FRONT_MATTER.sub(self._hide, self._text), self._links)
        if any(token.level >= _DEEPEST for token in tokens):
            return Prose(self._text)
        words = re.sub(r"\n\s*\n", "\n\n", "".join(self._blocks(tokens)))
        return Prose(words.strip(), tuple(self._hidden))

    def _hide(self, found: re.Match[str]) -> str:
        self._hidden.append(found[0].strip())
        return ""

    def _link_definition(self, state: StateBlock, line: int, end: int, silent: bool) -> bool:
        """A line such as `[张三]: 你好` is one only if a link uses it."""
        label = re.match(_LABEL, state.src[state.bMarks[line] : state.eMarks[line]].lstrip())
        if not label or label[1].startswith("^") or label[1].casefold() not in self._cited:
            return False
        return reference(state, line, end, silent)

    def _blocks(self, tokens: Sequence[Token]) -> Iterator[str]:
        for token in tokens:
            match token.type:
                case "inline" if _TABLE_RULE.search(token.content):
                    rows = filter(None, _TABLE_RULE.sub("", token.content).split("\n"))
                    yield "\n".join(map(self._row, rows))
                case "inline":
                    yield _CHECKBOX.sub("", self._inline(token.children or []))
                case "html_block":
                    shown = _HIDDEN_HTML.sub(self._hide, token.content)
                    yield self._inline(self._parse_inline(shown)) + "\n\n"
                case "fence" | "code_block":
                    if not _NAME_OF_LANGUAGE.fullmatch(token.info.strip()):
                        yield token.info + "\n"
                    yield token.content + "\n"
                case "list_item_open" if token.info:
                    yield f"{token.info}{token.markup} "
                case "paragraph_close" | "heading_close":
                    yield "\n" if token.hidden else "\n\n"

    def _parse_inline(self, text: str) -> list[Token]:
        return self._parser.parseInline(text, self._links)[0].children or []

    def _row(self, row: str) -> str:
        tokens = self._parse_inline(row.strip("| \t"))
        for token in tokens:
            if token.type == "text":
                token.content = ", ".join(re.split(r"(?<!\s)\s*\|[\s|]*", token.content))
        return self._inline(tokens)

    def _inline(self, tokens: Sequence[Token]) -> str:
        parts, opened = [""], []
        for token, following in zip(tokens, [*tokens[1:], None], strict=False):
            if title := token.attrGet("title"):
                self._hidden.append(str(title))
            match token.type:
                case "em_open" | "strong_open" | "s_open":
                    opened.append(len(parts))
                    parts.append("")
                case "em_close" | "strong_close" | "s_close":
                    start, after = opened.pop(), following.content if following else ""
                    if _is_operator(parts[start - 1][-1:], token.markup, after[:1]):
                        parts[start] = token.markup
                        parts.append(token.markup)
                case "softbreak" | "hardbreak":
                    parts.append("\n")
                case "image":
                    parts.append(self._inline(token.children or []))
                case "html_inline":
                    parts.append(self._html(token.content))
                case "text":
                    plain = _MISSED_BOLD.sub(r"\1", token.content)
                    parts.append(_FOOTNOTE.sub(self._footnote, plain))
                case _:
                    parts.append(token.content)
        return "".join(parts)

    def _footnote(self, mark: re.Match[str]) -> str:
        """The note is read with its number where it stands, and not announced."""
        label, colon = mark.groups()
        if label not in self._footnotes:
            return mark[0]
        return (label if mark.start() == 0 and colon else "") + colon

    def _html(self, markup: str) -> str:
        if not (tag := _TAG.match(markup)):
            return _HIDDEN_HTML.sub(self._hide, markup)
        name = (tag[1] or tag[2]).lower()
        if name not in self._tags and not markup.endswith("/>"):
            return markup
        if name == "img":
            return html.unescape(alt[2]) if (alt := _ALT.search(markup)) else ""
        if name == "sup":
            return " " if markup.startswith("</") else "^"
        return "" if name in _TAGS_WITHIN_A_LINE.split() else "\n"


def _is_operator(before: str, mark: str, after: str) -> bool:
    """The stars of 2*3*4 and 单价*数量*折扣 are arithmetic. Two amid Chinese are bold."""
    between_words = before.isalnum() and after.isalnum()
    return bool(_ENDS_IN_OPERAND.search(before)) or (mark == "*" and between_words)
