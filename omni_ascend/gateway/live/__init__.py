"""OpenAI's Live API: a full-duplex call, in which the model decides when to speak."""
