"""Text from elsewhere must not be able to drive a terminal."""


def printable(text: str, *, keep: str = "") -> str:
    """`text` with a space for each character that does not print, except those in `keep`."""
    if text.isprintable():
        return text
    shown = "".join(each if each.isprintable() or each in keep else " " for each in text)
    return text if shown == text else shown  # a phrase stays one
