"""OpenAI's API: chat, transcription and speech."""
