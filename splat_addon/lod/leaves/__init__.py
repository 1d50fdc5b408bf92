"""Selection for assets whose regions, the leaves, each show one of several levels of detail."""
