"""The one way from a turn to its answer: `prepare`, then `answer`."""
