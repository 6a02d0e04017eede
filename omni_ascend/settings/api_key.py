"""What an API key may be."""

from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase

# Half of the header line that the gateway reads, which leaves room for the page's base64.
MAX_KEY_LENGTH = 4096


def check_api_key(key: str | None) -> None:
    """Refuse, without showing it, a key that clients cannot put in an HTTP header."""
    if not key:
        return
    advice = phrase(
        "Use up to {max_key_length} ASCII letters, digits and punctuation marks on one line.",
        max_key_length=MAX_KEY_LENGTH,
    )
    if len(key) > MAX_KEY_LENGTH:
        raise UsageError(phrase("The API key has {count} characters.", count=len(key)), advice)
    for position, character in enumerate(key, 1):
        if not (character.isascii() and character.isprintable()):
            raise UsageError(
                phrase(
                    "Character {position} of the API key cannot be sent in an HTTP header.",
                    position=position,
                ),
                advice,
            )
