"""Where bytes come from: a file on disk, an entry of a zip or a URL, behind one `Source` interface."""

from .base import MissingFile, Source

__all__ = ["MissingFile", "Source"]
