"""Messages in the user's language, whether we or a server wrote them."""

import sys
from functools import cache

from omni_ascend.settings.language import chosen_language


@cache
def is_chinese() -> bool:
    if chosen_language() != "zh":
        return False
    # A terminal in a Western encoding could show only escapes.
    streams = filter(None, (sys.stdout, sys.stderr))
    return all("中".encode(stream.encoding or "utf-8", "ignore") for stream in streams)


def translate(text: str) -> str:
    """What the catalogue does not know stays as it is."""
    if not is_chinese():
        return text
    from omni_ascend.translation.catalogue import chinese

    return chinese().translate(text)
