"""A download may be cut short with no sign of it but in its content, so only its reader can tell."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ...errors import SplatError
from ..scene import Access
from .base import Undelivered


def afresh(access: Access) -> Access:
    return replace(access, refetch=uuid.uuid4().hex)


def with_refetch[T](is_remote: bool, read: Callable[[Access], T], access: Access) -> T:
    """`read`; and if it refuses what was downloaded, now or earlier, `read` again with new downloads."""
    try:
        return read(access)
    except SplatError as error:
        if is_remote and access.online and not access.refetch and not isinstance(error, Undelivered):
            with suppress(Undelivered):
                return read(afresh(access))
        raise
