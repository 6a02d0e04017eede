"""How a turn travels: to a gateway, to a bare engine, or over the legacy API."""
