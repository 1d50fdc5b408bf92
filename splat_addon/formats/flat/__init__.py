"""Files that are one list of splats, with no levels. They are read by rows, for `building`."""
