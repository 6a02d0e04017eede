"""The words of a Markdown text, without the marks that nobody wants to hear."""

import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

# CommonMark does not see the bold in **注意：**正文, which Chinese writers mean as such.
_MISSED_BOLD = re.compile(r"(?<=[^\0-\x7f])\*\*|\*\*(?=[^\0-\x7f])")
_CHECKBOX = re.compile(r"^\[[ xX]\] ")
_ENDS_IN_OPERAND = re.compile(r"[0-9A-Za-z)]\Z")


def without_markdown(text: str) -> str:
    """Numbers of lists, code and the words of links stay. Plain text keeps all of its words."""
    parts: list[str] = []
    for token in MarkdownIt("js-default").parse(text):
        match token.type:
            case "inline":
                parts.append(_CHECKBOX.sub("", "".join(_inline(token.children or []))))
            case "fence" | "code_block":
                parts.append(token.content + "\n")
            case "list_item_open" if token.info:
                parts.append(f"{token.info}{token.markup} ")
            case "paragraph_close" | "heading_close":
                parts.append("\n" if token.hidden else "\n\n")
            case "th_close" | "td_close":
                parts.append(", ")
            case "tr_close":
                parts[-1] = "\n"
    return "".join(parts).strip()


def _inline(tokens: Sequence[Token]) -> Iterator[str]:
    before = ""
    # What each open emphasis leaves behind: the stars of 2*3*4 are arithmetic.
    marks: list[str] = []
    for token in tokens:
        match token.type:
            case "em_open" | "strong_open":
                marks.append(token.markup if _ENDS_IN_OPERAND.search(before) else "")
                before = marks[-1]
            case "em_close" | "strong_close":
                before = marks.pop()
            case "softbreak" | "hardbreak":
                before = "\n"
            case "image":
                before = "".join(_inline(token.children or []))
            case _:
                before = _MISSED_BOLD.sub("", token.content)
        yield before
