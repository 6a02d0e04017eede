"""Live, full-duplex conversations."""
