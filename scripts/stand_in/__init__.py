"""The parts of make_stand_in.py: one module for each kind of model."""
