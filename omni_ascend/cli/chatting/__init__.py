"""The parts of the chat command."""
