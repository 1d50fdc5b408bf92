"""URLs as text: what may be shown of one, what identifies its file, and its neighbours."""

import re
from urllib.parse import quote, unquote, urljoin, urlsplit

from ..core.errors import SplatError, printable

# Parameters with which S3, CloudFront, Google Cloud and Azure sign a URL. They never choose the file.
_SIGNATURE = re.compile(
    r"(x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|key-pair-id|expires|policy|signature|sig|se|st)=",
    re.IGNORECASE,
)


def checked(url: str) -> str:
    """`url` without its fragment. The error does not repeat it: its secrets cannot be told apart."""
    try:
        parts = urlsplit(url.strip())
        valid = bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise SplatError("the URL has no valid host or port")
    return parts._replace(fragment="").geturl()


def shown(url: str) -> str:
    """Without user, password and query, or the `key=value` path segments that some CDNs sign with."""
    parts = urlsplit(url)
    path = re.sub(r"=[^/]*", "=...", unquote(parts.path))
    return printable(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}")


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}".lower()


def identity(url: str) -> str:
    """The same for a file under a renewed signature. It may still hold secrets, so it is only hashed."""
    parts = urlsplit(url)
    query = "&".join(pair for pair in parts.query.split("&") if not _SIGNATURE.match(pair))
    return f"{parts.username} {origin(url)}{parts.path}?{query}"


def beside(url: str, name: str) -> str:
    """The file `name` in `url`'s folder, with the same credentials and query."""
    parts = urlsplit(url)
    return parts._replace(path=f"{parts.path.rpartition('/')[0]}/{quote(name)}").geturl()


def linked(url: str, uri: str) -> str | None:
    """What `uri` names from `url`, with that one's credentials and query; None if it is of another origin."""
    base = urlsplit(url)
    try:
        parts = urlsplit(urljoin(base._replace(query="").geturl(), uri.replace("\\", "/")))
        if origin(parts.geturl()) != origin(url):
            return None
    except ValueError:
        return None
    own = [pair for pair in parts.query.split("&") if pair]
    keys = {pair.partition("=")[0] for pair in own}
    query = own + [pair for pair in base.query.split("&") if pair and pair.partition("=")[0] not in keys]
    return parts._replace(netloc=base.netloc, query="&".join(query), fragment="").geturl()


def redirected(url: str, target: str) -> str:
    """`target`, with `url`'s query if it has none of its own. A query never moves to another origin."""
    parts = urlsplit(target)
    if origin(url) == origin(target) and not parts.query:
        parts = parts._replace(query=urlsplit(url).query)
    return parts.geturl()
