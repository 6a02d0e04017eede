"""The NPUs: which there are, and which to use."""
