"""A reply's Markdown as a tree, from which the page builds elements without parsing any HTML."""

import re
from collections.abc import Iterator, Sequence
from unicodedata import east_asian_width

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

from omni_ascend.gateway.page.formula_rules import formula, formula_lines
from omni_ascend.gateway.page.formulas import typeset
from omni_ascend.protocol.wire import Json

# Marks can be nested without end, and a browser's elements cannot.
_DEEPEST = 40
_MOST_BRACKETS = 2000
_MOST_CELLS = 20_000
# A step is one look at a line or a mark. Nesting multiplies them: each quote reads all its lines.
_MOST_STEPS = 40_000
_OPERANDS = re.compile(r"[\w)\]}）%°][\w(\[{（√]")
# Characters of formulas, which are the slowest to convert. Later ones stay as written.
_MOST_LATEX = 16_000
_LINK_SCHEMES = ("http://", "https://", "mailto:")


def _emphasis(state: StateInline, silent: bool) -> bool:
    """CommonMark's, but for stars in Chinese and in arithmetic."""
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    if state.src[start] != "*":
        return True
    stars = state.delimiters[known:]
    in_chinese = any(east_asian_width(each) in "WF" for each in before + after)
    between_operands = _OPERANDS.fullmatch(before + after)
    for star in stars:
        if in_chinese:  # it has no space after `**注意：**`, where CommonMark wants one
            star.open, star.close = bool(after.strip()), bool(before.strip())
        if between_operands and not in_chinese:  # 2*3*4 and 2**8, but not **bold**ly
            star.open, star.close = False, star.close and len(stars) > 1 and after.isalpha()
        elif between_operands and len(stars) == 1:  # 单价*数量*折扣
            star.open = False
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
    parser.inline.ruler.at("emphasis", _emphasis)
    parser.inline.ruler.before("escape", "formula", formula)
    parser.inline.ruler.before("text", "count", _count_step)
    ends = ["paragraph", "blockquote", "list"]
    parser.block.ruler.before("table", "count", _count_step, {"alt": ends})
    parser.block.ruler.before("lheading", "formula_lines", formula_lines, {"alt": ["paragraph"]})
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
    parents, latex = [root], 0
    for token in _flattened(tokens):
        latex += len(token.content) if token.type == "formula" else 0
        if token.nesting < 0:
            parents.pop()
        elif token.nesting > 0 and len(parents) > _DEEPEST:
            parents.append(parents[-1])
        else:
            node = _node(token, may_typeset=latex <= _MOST_LATEX)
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


def _node(token: Token, *, may_typeset: bool) -> Json | str:
    match token.type:
        case "text":
            return token.content
        case "fence" | "code_block":
            return {"tag": "pre", "children": [token.content.removesuffix("\n")]}
        case "code_inline":
            return {"tag": "code", "children": [token.content]}
        case "formula":
            mathml = typeset(**token.meta) if may_typeset else None
            return mathml or {"tag": "span", "children": [token.content]}
        case "image":  # a link to it, since fetching it would tell another host about the reply
            address = token.attrs["src"]
            return {"tag": "a", "href": address, "children": [token.content or address]}
    node: Json = {"tag": token.tag, "children": []}
    node |= {name: token.attrs[name] for name in ("href", "start") if name in token.attrs}
    if style := token.attrs.get("style"):
        node["align"] = str(style).removeprefix("text-align:")
    return node
