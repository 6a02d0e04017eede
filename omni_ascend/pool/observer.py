"""What a lease tells of its work, for the metrics and the request log."""

from omni_ascend.protocol.events import Done


class Observer:
    """Ignores everything. One lease may get several engines, and answer many turns."""

    def granted(self, engine: str, waited: float) -> None:
        """After `waited` seconds in the queue."""

    def first_output(self, seconds: float) -> None:
        """Counted from the start of a turn or, in a call, from the last chunk of input."""

    def answered(self, done: Done) -> None:
        """A turn has ended."""
