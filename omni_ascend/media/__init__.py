"""Users' files in, model parts out, and speech out to files."""
