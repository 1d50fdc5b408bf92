"""Selection for assets that are one tree of single splats, the rows."""
