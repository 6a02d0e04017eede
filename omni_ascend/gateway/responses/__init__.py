"""OpenAI's Responses API: items in, items out, and a memory of both."""
