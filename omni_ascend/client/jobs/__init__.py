"""Long jobs of many turns: transcribing and reading aloud."""
