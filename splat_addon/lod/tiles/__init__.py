"""Selecting from a tree of tiles."""
