"""A reply's Markdown as a tree, from which the page builds elements without parsing any HTML."""

import re
from collections.abc import Iterator, Sequence
from unicodedata import east_asian_width

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

from omni_ascend.protocol.wire import Json

# Marks can be nested without end, and a browser's elements cannot.
_DEEPEST = 40
_MOST_BRACKETS = 2000
_MOST_CELLS = 20_000
# A step is one look at a line or a mark. Nesting multiplies them: each quote reads all its lines.
_MOST_STEPS = 40_000
_LINK_SCHEMES = ("http://", "https://", "mailto:")


def _emphasis_in_chinese(state: StateInline, silent: bool) -> bool:
    """CommonMark wants a space after `**注意：**`, and Chinese is written without spaces."""
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    if state.src[start] == "*" and any(east_asian_width(each) in "WF" for each in before + after):
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = bool(after.strip()), bool(before.strip())
    return True


class _TooIntricateError(Exception):
    pass


def _count_step(state: StateBlock | StateInline, *_: object) -> bool:
    """A rule that is tried before all others, and matches nothing."""
    state.env["steps"] += 1
    if state.env["steps"] > _MOST_STEPS:
        raise _TooIntricateError
    return False


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_LINK_SCHEMES)


def _parser(*without: str) -> MarkdownIt:
    # Without references, a block means the same whatever follows it.
    parser = _Parser("js-default").disable(["reference", *without])
    parser.inline.ruler.at("emphasis", _emphasis_in_chinese)
    parser.inline.ruler.before("text", "count", _count_step)
    ends = ["paragraph", "blockquote", "list"]
    parser.block.ruler.before("table", "count", _count_step, {"alt": ends})
    return parser


_FULL, _QUICK = _parser(), _parser("link", "image", "table")


def _parser_for(text: str) -> MarkdownIt:
    """Each open bracket is slow to rule out, and a table's short rows are filled up with cells."""
    lines = re.split(r"\r\n?|\n", text)
    cells = len(lines) * max(line.count("|") for line in lines)
    return _QUICK if text.count("[") > _MOST_BRACKETS or cells > _MOST_CELLS else _FULL


def blocks_of(text: str) -> list[Json]:
    """Each has a `tag`, its `children` (strings and further nodes) and the `line` it starts on."""
    try:
        tokens = _parser_for(text).parse(text, {"steps": 0})
    except _TooIntricateError:
        return [{"tag": "div", "children": [text.strip()], "line": 0}]
    root: Json = {"children": []}
    parents = [root]
    for token in _flattened(tokens):
        if token.nesting < 0:
            parents.pop()
        elif token.nesting > 0 and len(parents) > _DEEPEST:
            parents.append(parents[-1])
        else:
            node = _node(token)
            parents[-1]["children"].append(node)
            if isinstance(node, dict):
                if token.map and len(parents) == 1:
                    node["line"] = token.map[0]
                if token.nesting:
                    parents.append(node)
    return list(root["children"])


def _flattened(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.type == "inline":
            yield from (each for each in token.children or () if each.tag or each.content)
        else:
            yield token


def _node(token: Token) -> Json | str:
    match token.type:
        case "text":
            return token.content
        case "fence" | "code_block":
            return {"tag": "pre", "children": [token.content.removesuffix("\n")]}
        case "code_inline":
            return {"tag": "code", "children": [token.content]}
        case "image":  # a link to it, since fetching it would tell another host about the reply
            address = token.attrs["src"]
            return {"tag": "a", "href": address, "children": [token.content or address]}
    node: Json = {"tag": token.tag, "children": []}
    node |= {name: token.attrs[name] for name in ("href", "start") if name in token.attrs}
    if style := token.attrs.get("style"):
        node["align"] = str(style).removeprefix("text-align:")
    return node
