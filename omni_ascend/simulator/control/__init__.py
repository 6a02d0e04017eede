"""How a test steers and watches the simulator."""
