"""Generates samples/island. It is modelled in metres with +Z up and the sea at z = 0."""
