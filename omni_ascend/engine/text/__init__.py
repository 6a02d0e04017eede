"""The optional second kind of engine: llama-server, for text and pictures, with slots."""
