"""3D Tiles of splats: `tileset.json`, and `.3tz`."""
