"""What callers share, and none may use up: memory, the decoder and the media cache."""
