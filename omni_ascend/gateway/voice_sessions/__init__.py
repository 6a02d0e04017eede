"""OpenAI's two voice APIs on WebSockets: Realtime, in turns, and Live, in full duplex."""
