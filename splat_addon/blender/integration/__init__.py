"""Putting meshes into a scan: its surface, its light on them, their shadows on it, and lamps."""
