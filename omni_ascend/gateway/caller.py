"""Whose request is being served. Turns, memory, contexts and caches are all kept by caller."""

from contextvars import ContextVar

# Set once for each request, and inherited by the tasks that it starts.
CALLER: ContextVar[str] = ContextVar("caller", default="")
