"""The weights: their lock, the hubs, transfer, verification and GGUF facts."""
