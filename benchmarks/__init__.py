"""Measurements of picture quality, speed and memory. Run them with `./run bench`."""
