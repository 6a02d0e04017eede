"""What an API key may be."""

from omni_ascend.errors import UsageError

# Half of the header line that the gateway reads, which leaves room for the page's base64.
MAX_KEY_LENGTH = 4096


def check_api_key(key: str | None) -> None:
    """Refuse, without showing it, a key that clients cannot put in an HTTP header."""
    if not key:
        return
    advice = f"Use up to {MAX_KEY_LENGTH} ASCII letters, digits and punctuation marks on one line."
    if len(key) > MAX_KEY_LENGTH:
        raise UsageError(f"The API key has {len(key)} characters.", advice)
    for position, character in enumerate(key, 1):
        if not (character.isascii() and character.isprintable()):
            raise UsageError(
                f"Character {position} of the API key cannot be sent in an HTTP header.", advice
            )
