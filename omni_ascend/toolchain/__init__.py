"""From an engine's source to an installed llama-omni-server or llama-server."""
