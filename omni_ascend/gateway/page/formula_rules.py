"""Rules that find a reply's formulas, before Markdown takes their signs for its own marks."""

import re

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_CLOSERS = {"$$": "$$", r"\[": r"\]", r"\(": r"\)"}
_OPENER = re.compile(r"\$\$|\\[\[(]|\\begin\{[a-zA-Z]+\*?\}")
# Skips code and escapes, and finds what opens a formula that may take several lines.
_IN_A_LINE = re.compile(r"`+[^`]*`+|(\$\$|\\\[|\\begin\{[a-zA-Z]+\*?\})|\\.")
# Between single dollar signs, but not those of "$5 or $6", "5 $ or 6 $" and "$HOME/$USER".
_SINGLE_DOLLARS = re.compile(
    r"(?<!\d)(?<!\d )\$( [^$\n`]+ )\$(?![0-9A-Za-z])"
    r"|(?<!\d)\$([^\s$](?:[^$\n`]*[^\s$\\`])?)\$(?![0-9A-Za-z])"
)
# As in `see \[1\]`, where Markdown's escapes mean plain brackets.
_BRACKETED_WORDS = re.compile(r"\\\[\w[\w ,.]*\\\]")


def _closer_of(opener: str) -> str:
    return _CLOSERS.get(opener) or opener.replace(r"\begin", r"\end")


def _awaited_after(line: str, closer: str) -> str:
    """What is still needed to close a formula after this line, given what was before it."""
    at = 0
    while True:
        if closer:
            if (end := line.find(closer, at)) < 0:
                return closer
            at = end + len(closer)
        if not (found := _IN_A_LINE.search(line, at)):
            return ""
        at, closer = found.end(), _closer_of(found[1]) if found[1] else ""


def formula_lines(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """Keeps a formula's lines in one paragraph, though they look like headings or bullets."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]

    if state.is_code_block(first) or not (closer := _awaited_after(line(first), "")):
        return False
    if silent:
        return True
    # Signs in the midst of prose may open nothing, so they reach only to the next blank line.
    stands_alone = _OPENER.fullmatch(line(first).strip())
    after = first + 1
    while closer and after < end:
        if not stands_alone if state.isEmpty(after) else state.sCount[after] < state.blkIndent:
            break
        closer = _awaited_after(line(after), closer)
        after += 1
    state.line = after
    state.push("paragraph_open", "p", 1).map = [first, after]
    inline = state.push("inline", "", 0)
    inline.content = state.getLines(first, after, state.blkIndent, False).strip()
    inline.children = []
    state.push("paragraph_close", "p", -1)
    return True


def formula(state: StateInline, silent: bool) -> bool:
    """Its token has all that was written as `content`, and `latex` if the formula is closed."""
    text, start, limit = state.src, state.pos, state.posMax
    if found := _OPENER.match(text, start, limit):
        words = _BRACKETED_WORDS.match(text, start, limit)
        if words and words[0] != text:
            return False
        opener, closer = found[0], _closer_of(found[0])
        if (close := text.find(closer, found.end(), limit)) < 0:
            end, latex = limit, ""
        else:
            end = close + len(closer)
            latex = text[found.end() : close] if opener in _CLOSERS else text[start:end]
        display = opener != r"\("
    elif found := _SINGLE_DOLLARS.match(text, start, limit):
        end, latex, display = found.end(), found[1] or found[2], False
    else:
        return False
    if not silent:
        token = state.push("formula", "math", 0)
        token.content, token.meta = text[start:end], {"latex": latex, "display": display}
    state.pos = end
    return True
