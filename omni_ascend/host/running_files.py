"""Which files the processes that we can see were started from, or with."""

import os
from pathlib import Path


class RunningFiles:
    def __init__(self, *also: Path) -> None:
        import psutil

        paths = set(also)
        for process in psutil.process_iter(["exe", "cmdline", "cwd"]):
            facts = process.info
            words = filter(None, (facts["exe"], *(facts["cmdline"] or ())))
            paths |= {Path(facts["cwd"] or "/", word) for word in words}
        self._paths = paths | {Path(os.path.realpath(path)) for path in paths}

    def include(self, path: Path) -> bool:
        """Whether `path`, or anything inside it, is among them."""
        names = (path, path.resolve())
        return any(used.is_relative_to(name) for used in self._paths for name in names)
