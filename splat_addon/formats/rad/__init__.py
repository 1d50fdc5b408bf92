"""Spark's RAD format: one table of rows, leaves and merged stand-ins alike, cut into compressed chunks."""
