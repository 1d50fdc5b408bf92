"""The one error type that users see."""


class SplatError(Exception):
    """A fault that a user can act on. Its text is one line: the file, if any, then the cause."""
