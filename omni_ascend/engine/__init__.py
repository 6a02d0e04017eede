"""Start, drive and supervise llama-omni-server. No other server-side code talks to it."""
