"""`WS /v1/realtime`: a conversation in turns, which holds an engine only for each reply."""
