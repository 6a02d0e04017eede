"""A Babel extractor for messages that nothing in the source marks.

Every literal that reads as English prose is a message, unless it is known to be for a log, the
model or a program. So a new message cannot be forgotten, wherever it is built.
"""

import ast
import inspect
import itertools
import re
from collections.abc import Iterator

from omni_ascend.translation.matching import sentences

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
    tree = ast.parse(fileobj.read())
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            _inline_phrases(function)
    for line, text in _texts(tree):
        for message in messages(text):
            yield line, None, message, []


def messages(text: str) -> Iterator[str]:
    text = re.sub(r"\{(\w+):[.\w]+\}", r"{\1}", text).replace("%s", "{value}")
    for sentence in (each for line in text.splitlines() for each in sentences(line.strip())):
        # A placeholder after a full stop holds further sentences, which are translated apart.
        for piece in re.split(r"(?<=[a-z)}`][.?])(?:\{\w+\})+(?: |$)", sentence):
            piece = re.sub(r"^\{\w+\} (?=[A-Z][a-z]|`|\d+%)", "", piece)
            piece = re.sub(r"(\{\w+\})(?:\{\w+\})+", r"\1", piece).strip(" ,;\b").removeprefix(". ")
            if _PROSE.search(re.sub(r"`[^`]*`", "X", piece)) and piece.isascii():
                yield _numbered(piece)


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


def _texts(node: ast.AST) -> Iterator[tuple[int, str]]:
    if _is_silent(node):
        return
    if isinstance(node, ast.FunctionDef) and _is_command(node):
        for paragraph in inspect.cleandoc(ast.get_docstring(node) or "").split("\n\n"):
            verbatim = paragraph.startswith("\b")
            yield node.lineno, paragraph if verbatim else " ".join(paragraph.split())
    if isinstance(node, ast.Call) and _LOG_CALL.fullmatch(ast.unparse(node.func)):
        node.args[0] = _with_arguments(*node.args)  # `serve` shows its log on the terminal
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "Diagnosis":
        del node.args[0]  # a pattern for the engine's log
    if _is_text(node):
        variants = _variants(node)
        for parts in variants:
            yield node.lineno, "".join(map(_spelled, parts))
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
        case ast.Call(func=function):
            return bool(_SILENT_CALLS.fullmatch(ast.unparse(function)))
        case ast.keyword(arg=name):
            return name in _SILENT_KEYWORDS
    return False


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
        seen.append(hole[0])
        count = seen.count(hole[0])
        return hole[0] if count == 1 else f"{hole[0][:-1]}{count}}}"

    return _HOLE.sub(rename, message)
