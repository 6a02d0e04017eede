"""Who spoke when: two small models listen, and their findings are grouped into people."""
