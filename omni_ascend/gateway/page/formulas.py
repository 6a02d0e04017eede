"""LaTeX as MathML, in the tree that the page builds its elements from."""

import re
from itertools import accumulate
from xml.etree.ElementTree import Element

from omni_ascend.protocol.wire import Json

_LONGEST = 4000
_DEEPEST = 60
# A macro can expand without end.
_DEFINITION = re.compile(r"\\(?:def|(?:re)?new|DeclareMath)")
# latex2mathml lays out rows only under the second name of each pair.
_SAME_LAYOUT = (
    (re.compile(r"\\(begin|end)\{(?:aligned|align|eqnarray\*?)\}"), r"\\\1{align*}"),
    (re.compile(r"\\(begin|end)\{gather(?:ed|\*)?\}"), r"\\\1{matrix}"),
)
# How many children these need. With any other number, a browser draws them in a row.
_ARITY = {"mfrac": 2, "mroot": 2, "msub": 2, "msup": 2, "mover": 2, "munder": 2}
_ARITY |= {"msubsup": 3, "munderover": 3}
# Only those that shape a formula: none that links, styles, moves or hides it.
_ATTRIBUTES = frozenset(
    (
        *("accent", "accentunder", "columnalign", "display", "displaystyle", "fence", "form"),
        *("largeop", "linethickness", "mathvariant", "movablelimits", "stretchy"),
    )
)
_SMALL_LENGTH = re.compile(r"\d(\.\d+)?em")
_CHARACTER = re.compile(r"&#x([0-9A-F]{4,5});")


class _NotTypesetError(Exception):
    pass


def typeset(latex: str, *, display: bool) -> Json | None:
    """None unless all of it can be shown as it was meant."""
    from latex2mathml.converter import convert_to_element

    if len(latex) > _LONGEST or not latex.strip() or _DEFINITION.search(latex):
        return None
    steps = ({"{": 1, "}": -1}.get(mark, 0) for mark in re.findall(r"\\.|[{}]", latex))
    depths = [0, *accumulate(steps)]
    if min(depths) or depths[-1] or latex.count(r"\begin") != latex.count(r"\end"):
        return None
    # A model that writes "50% + x" means no comment.
    latex = re.sub(r"(?<!\\)%", r"\\%", latex)
    for pattern, known in _SAME_LAYOUT:
        latex = pattern.sub(known, latex)
    if r"\\" in latex and r"\begin" not in latex:
        latex = r"\begin{matrix}" + latex + r"\end{matrix}"
    try:
        return _node(convert_to_element(latex, display="block" if display else "inline"), 0)
    except Exception:  # its errors have no common root, and IndexError is among them
        return None


def _node(element: Element, depth: int) -> Json:
    text = _CHARACTER.sub(lambda found: chr(int(found[1], 16)), element.text or "")
    text = re.sub(r"\\([%$&#_])", r"\1", text)
    if (
        depth > _DEEPEST
        or len(element) != _ARITY.get(element.tag, len(element))
        or re.search(r"\\[A-Za-z]", text)  # a command that it does not know
        # Chromium draws neither a line break nor a strike, and the formula would then be wrong.
        or "linebreak" in element.attrib
        or element.get("notation", "box") != "box"
    ):
        raise _NotTypesetError
    attributes = {
        name: value
        for name, value in element.items()
        if name in _ATTRIBUTES
        or (name in ("width", "minsize", "maxsize") and _SMALL_LENGTH.fullmatch(value))
    }
    children = [text] if text else [_node(child, depth + 1) for child in element]
    return {"tag": element.tag, "mathml": attributes, "children": children}
