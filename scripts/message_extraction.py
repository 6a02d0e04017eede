"""A Babel extractor for the templates of phrases, and for fixed messages, which nothing marks.

Every literal that reads as English prose is a message, unless it is known to be for a log, the
model or a program. So a new message cannot be forgotten, wherever it is built.
"""

import ast
import inspect
import itertools
import re
from collections.abc import Iterator
from string import Formatter

from omni_ascend.translation.templates import divided

# Calls whose arguments no user of the commands reads.
_SILENT_CALLS = re.compile(
    r"re\.\w+|_?log\.debug|TypeError|RuntimeError|AssertionError|cast"
    r"|.*\.(startswith|endswith|removeprefix|removesuffix|partition|rpartition|split|count)"
)
_SILENT_KEYWORDS = {"metavar", "headers"}
_SILENT_NAMES = {"_SETTINGS", "_UNIT", "_TIED_TO_US"}
_PROSE = re.compile(
    r"(?<![\w/.=-])[A-Za-z][a-z']*[,:]? [a-z]+\b(?![_=/-])|^[A-Z][a-z]+[.:]( |$)"
    r"|\}[,:]? \(?[a-z]{2,}\b(?![_=/-])|(?<![\w/.=-])[A-Za-z][a-z]+:? [{(A-Z\d`-]"
    r"|^[A-Z][A-Za-z]+ .*[.:]$|\[default: |[a-z] \"\{"
)
_HOLE = re.compile(r"\{\w+\}")
_LOG_CALL = re.compile(r"_?(log|logger|LOG)\.(info|warning|error|exception)")

Part = str | ast.expr


def extract(fileobj, keywords, comment_tags, options):
    """Babel's interface: a line number, a function name, a message and comments for each."""
    for node, text in _texts(_parsed(fileobj.read())):
        for message in messages(text):
            yield node.lineno, None, message, []


def formatted_messages(source: bytes) -> Iterator[tuple[ast.JoinedStr, str]]:
    """The f-strings that make a message or a piece of one, and so forget its template."""
    tree = _parsed(source)
    helps = [node for node in ast.walk(tree) if getattr(node, "arg", None) == "help"]
    rewrapped_by_click = {inner for node in helps for inner in ast.walk(node)}
    for node, text in _texts(tree):
        if node not in rewrapped_by_click:
            for message in filter(_HOLE.search, messages(text)):
                yield from ((each, message) for each in _f_strings(node))


def messages(text: str) -> Iterator[str]:
    text = re.sub(r"\{(\w+):[.\w]+\}", r"{\1}", text).replace("%s", "{value}")
    for piece in divided(text)[1::2]:
        piece = re.sub(r"(\{\w+\})(?:\{\w+\})+", r"\1", piece)
        if _PROSE.search(re.sub(r"`[^`]*`", "X", piece)) and piece.isascii():
            yield _numbered(piece)


class _Template(ast.JoinedStr):
    """A call of `phrase`, read as the f-string that it stands for."""


class _ReadTemplates(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if getattr(node.func, "id", None) != "phrase":
            return node
        values = {keyword.arg: keyword.value for keyword in node.keywords}
        template = node.args[0]
        if not isinstance(template, ast.Constant):
            raise ValueError(f"The template is not a literal: {ast.unparse(node)}")
        fields = list(Formatter().parse(template.value))
        if {name for _, name, _, _ in fields if name is not None} != values.keys():
            raise ValueError(f"The values do not fit the template: {ast.unparse(node)}")
        pieces: list[ast.expr] = []
        for words, name, _, _ in fields:
            pieces.append(ast.Constant(words))
            if name:
                values[name].placeholder = name
                pieces.append(ast.FormattedValue(values[name], -1))
        return ast.copy_location(_Template(pieces), node)


def _parsed(source: bytes) -> ast.AST:
    tree = _ReadTemplates().visit(ast.parse(source))
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            _inline_phrases(function)
    return tree


def _f_strings(node: ast.AST) -> Iterator[ast.JoinedStr]:
    match node:
        case ast.JoinedStr(values=pieces):
            holes = [each.value for each in pieces if isinstance(each, ast.FormattedValue)]
            if holes and not isinstance(node, _Template):
                yield node
            for hole in filter(_is_phrase, holes):
                yield from _f_strings(hole)
        case ast.IfExp(body=one, orelse=other) | ast.BinOp(left=one, right=other):
            yield from _f_strings(one)
            yield from _f_strings(other)


def _inline_phrases(function: ast.AST) -> None:
    """Put a local piece of text into the f-strings that use it, for whole sentences to result."""
    nodes = list(ast.walk(function))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if _is_phrase(value):
                uses = [
                    each
                    for each in nodes
                    if isinstance(each, ast.FormattedValue)
                    and getattr(each.value, "id", None) == name
                ]
                mentions = [each for each in names if each.id == name]
                if sum(isinstance(each.ctx, ast.Store) for each in mentions) > 1:
                    continue
                for use in uses:
                    use.value = value
                if len(mentions) == len(uses) + 1:
                    node.value = ast.Constant(None)


def _is_phrase(node: ast.AST) -> bool:
    if isinstance(node, ast.IfExp):
        return _is_phrase(node.body) and _is_phrase(node.orelse)
    return _is_text(node)


def _texts(node: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    if _is_silent(node):
        return
    if isinstance(node, ast.FunctionDef) and _is_command(node):
        for paragraph in inspect.cleandoc(ast.get_docstring(node) or "").split("\n\n"):
            verbatim = paragraph.startswith("\b")
            yield node, paragraph if verbatim else " ".join(paragraph.split())
    if isinstance(node, ast.Call) and _LOG_CALL.fullmatch(_callee(node)):
        node.args[0] = _with_arguments(*node.args)  # `serve` shows its log on the terminal
    if isinstance(node, ast.Call) and _callee(node) == "Diagnosis":
        del node.args[0]  # a pattern for the engine's log
    if _is_text(node):
        variants = _variants(node)
        for parts in variants:
            yield node, "".join(map(_spelled, parts))
        inner = dict.fromkeys(part for parts in variants for part in parts)
        children = [part for part in inner if not isinstance(part, str)]
    else:
        children = list(ast.iter_child_nodes(node))
    for child in children:
        yield from _texts(child)


def _with_arguments(message: ast.expr, *arguments: ast.expr) -> ast.expr:
    if not isinstance(message, ast.Constant):
        return message
    holes = (_spelled(argument) for argument in arguments)
    text = re.sub(r"%[.\d]*[sdfgr]", lambda _: next(holes), message.value)
    return ast.copy_location(ast.Constant(text.replace("%%", "%")), message)


def _is_silent(node: ast.AST) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Compare() | ast.Assert():
            return True
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name in _SILENT_NAMES
        case ast.Call():
            return bool(_SILENT_CALLS.fullmatch(_callee(node)))
        case ast.keyword(arg=name):
            return name in _SILENT_KEYWORDS
    return False


def _callee(call: ast.Call) -> str:
    match call.func:
        case ast.Attribute(value=owner, attr=name):
            return f"{getattr(owner, 'id', '...')}.{name}"
    return getattr(call.func, "id", "")


def _is_command(function: ast.FunctionDef) -> bool:
    names = (ast.unparse(decorator) for decorator in function.decorator_list)
    return any(re.match(r"\w+\.(command|group)\(", name) for name in names)


def _is_text(node: ast.AST) -> bool:
    match node:
        case ast.Constant(value=str()) | ast.JoinedStr():
            return True
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            return _is_text(left) or _is_text(right)
    return False


def _variants(node: ast.expr) -> list[list[Part]]:
    """The ways in which an expression can read: a choice between two texts gives both."""
    match node:
        case ast.Constant(value=str(text)):
            return [[text]]
        case ast.FormattedValue(value=value):
            return _variants(value)
        case ast.IfExp(body=body, orelse=other) if _is_phrase(node):
            return _variants(body) + _variants(other)
        case ast.JoinedStr(values=pieces):
            return _joined(pieces)
        case ast.BinOp(left=left, right=right) if _is_text(node):
            return _joined([left, right])
    return [[node]]


def _joined(pieces: list[ast.expr]) -> list[list[Part]]:
    choices = itertools.product(*map(_variants, pieces))
    return [[part for parts in choice for part in parts] for choice in choices]


def _spelled(part: Part) -> str:
    return part if isinstance(part, str) else "{" + _name(part) + "}"


def _name(node: ast.expr) -> str:
    if hasattr(node, "placeholder"):
        return node.placeholder
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name.strip("_").lower() or "value"
        case ast.Subscript(slice=ast.Constant(value=str(name))) if name.isidentifier():
            return name
        case ast.Call(func=ast.Name(id="len" | "sum" | "counted")):
            return "count"
        case ast.Call(args=[inner, *_]) | ast.Call(func=inner) | ast.Subscript(value=inner):
            return _name(inner)
        case ast.BinOp(left=inner) | ast.BoolOp(values=[inner, *_]):
            return _name(inner)
    return "value"


def _numbered(message: str) -> str:
    """A name that stands twice gets a number, since the two values may differ."""
    seen: list[str] = []

    def rename(hole: re.Match[str]) -> str:
        numbered = (f"{hole[0][:-1]}{count}}}" for count in itertools.count(2))
        seen.append(next(name for name in itertools.chain([hole[0]], numbered) if name not in seen))
        return seen[-1]

    return _HOLE.sub(rename, message)
