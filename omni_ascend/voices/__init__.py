"""Make a voice from a recording, and keep it in the home folder."""
