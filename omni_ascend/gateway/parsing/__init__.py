"""A client's JSON and media, as the parts and options of a turn."""
