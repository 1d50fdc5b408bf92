"""Cleaning up a scan: aligning, cropping, selecting splats and erasing them."""
