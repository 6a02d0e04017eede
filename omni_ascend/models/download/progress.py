"""How the download tells its caller what is going on."""


class Progress:
    """Ignores everything; a display overrides it. Calls come from the caller's own thread."""

    def begin(self, action: str, sizes: dict[str, int], done: dict[str, int]) -> None:
        """A stage starts on these files, of which `done` bytes are already there."""

    def update(self, path: str, done: int) -> None:
        """This many bytes of a file are done. The count falls if the file starts again."""

    def notice(self, message: str) -> None:
        """Something happened that explains a delay."""


def format_size(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"
