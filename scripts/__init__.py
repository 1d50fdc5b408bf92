"""Tools for developing Splat Stream. None of them is shipped."""
