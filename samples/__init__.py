"""Scenes of our own, and the scripts that make them."""
