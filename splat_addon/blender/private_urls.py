"""A URL's password and token stay out of the .blend, which others are given. It holds a reference to them.

The whole URL is in the user's own configuration folder or, on a farm, in SPLAT_STREAM_URLS.
"""

import json
import os
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import bpy

from ..core.errors import SplatError
from ..sources import address

VARIABLE = "SPLAT_STREAM_URLS"
_REFERENCE = re.compile(r"private-([0-9a-f]{16})")
# Any other parameter may be a secret.
_HARMLESS = re.compile(r"(dl|raw|download|v|version)=[\w.]{0,16}")
# For when the folder cannot be written.
_known: dict[str, str] = {}


def put_away(url: str) -> str:
    """What the .blend may hold for `url`."""
    with suppress(ValueError):
        whole = urlsplit(url.strip())._replace(fragment="").geturl()
        if public(whole) != whole:
            name = next((name for name, own in _known.items() if own == whole), secrets.token_hex(8))
            _known[name] = whole
            with suppress(OSError):
                _file(name).parent.mkdir(0o700, parents=True, exist_ok=True)
                _file(name).write_text(json.dumps(whole), encoding="utf-8")
            return f"{public(whole)}#private-{name}"
    return url


def public(url: str) -> str:
    parts = urlsplit(url)
    query = "&".join(filter(_HARMLESS.fullmatch, parts.query.split("&")))
    host, path = parts.netloc.rpartition("@")[2], re.sub(r"=[^/]*", "=...", parts.path)
    return parts._replace(netloc=host, path=path, query=query, fragment="").geturl()


def is_reference(stored: str) -> bool:
    return bool(_REFERENCE.fullmatch(stored.rpartition("#")[2]))


def whole(stored: str, others: Iterable[str]) -> str:
    """`others` are the paths of the file's scans. The environment comes first, so it can renew a token."""
    name, plain = stored.rpartition("#private-")[2], public(stored)
    given = [url for url in os.environ.get(VARIABLE, "").split() if public(url) == plain]
    named = [url for url in given if url.endswith(f"#private-{name}")]
    if named or (len(given) == 1 and not is_reference(given[0]) and _is_alone(stored, others)):
        return (named or given)[0].partition("#")[0]
    if name not in _known:
        with suppress(OSError, ValueError):
            _known[name] = str(json.loads(_file(name).read_bytes()))
    # A file from elsewhere must not send a token to another server by naming its reference.
    if public(_known.get(name, "")) == plain:
        return _known[name]
    raise SplatError(
        f"{address.shown(stored)}: its password or token is not in the .blend; relink it, "
        f"or put the whole URL, followed by #private-{name}, in {VARIABLE}"
    )


def _is_alone(stored: str, others: Iterable[str]) -> bool:
    """Two scans may differ only in what was put away."""
    return all(each == stored for each in others if is_reference(each) and public(each) == public(stored))


def _file(name: str) -> Path:
    return Path(bpy.utils.user_resource("CONFIG"), "splat_stream_urls", f"{name}.json")
