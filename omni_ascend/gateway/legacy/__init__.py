"""The engine's older HTTP API, emulated: forwarded as they are, its calls crash or hang it."""
