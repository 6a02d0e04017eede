"""From the engine's source to an installed llama-omni-server."""
