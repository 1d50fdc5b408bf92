"""The largest input that is read. Each limit is several times the largest published scene."""

MB = 1 << 20

MANIFEST_BYTES = 256 * MB
# Objects and arrays in one JSON file: they cost far more memory than the text that spells them.
JSON_CONTAINERS = 10_000_000
META_BYTES = 4 * MB
TREE_DEPTH = 256
LEAVES = 500_000
LEVELS = 32
CHUNKS = 100_000
NAME_CHARACTERS = 1024
URI_CHARACTERS = 8192

# Of 3D Tiles. Tiles are counted as they are reached, so a tileset may have any number.
TILES = 1 << 22
TILES_IN_A_FILE = 500_000
TILESET_NESTING = 64
TILE_CONTENTS = 64
TILE_BYTES = 512 * MB
TILE_SPLATS = 4_000_000

IMAGE_PIXELS = 8192 * 8192
IMAGE_BYTES = 320 * MB
PALETTE_ENTRIES = 1 << 18
SOG_BYTES = 2048 * MB

ZIP_DIRECTORY_BYTES = 8 * MB
# What a zip or gzip entry that shrank over a hundredfold may unpack to. Splats shrink by far less.
INFLATION_RATIO = 100
INFLATED_BYTES = 256 * MB
# A file that has to be taken whole because its server ignores byte ranges.
DOWNLOAD_BYTES = 8192 * MB

# A PLY, SPZ, .splat, .ksplat or glTF.
FLAT_SPLATS = 500_000_000
HEADER_BYTES = 1 * MB
ROW_BYTES = 4096
ROWS_OF_LISTS = 1_000_000
SECTIONS = 10_000
