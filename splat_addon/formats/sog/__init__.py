"""SOG versions 1 to 3, and the Streamed SOG manifest."""
