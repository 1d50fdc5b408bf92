"""What a file is that is not what was wanted, judged by its first bytes and its name."""

import re
import shlex

_OTHER_SPLAT_FILES = re.compile(r"\.(ply|spz|splat|ksplat|lcc2?)$", re.IGNORECASE)


def failed_download(head: bytes) -> str | None:
    """The cause, if these bytes are one of the things that failed downloads leave in a file's place."""
    if not head:
        return "the file is empty"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the file itself; run `git lfs pull`"
    if head[:256].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return "it is a web page, not the file itself"
    return None


def conversion_advice(name: str, head: bytes) -> str | None:
    """The cause and its cure, if this is a splat file of a kind that cannot be streamed."""
    if match := _OTHER_SPLAT_FILES.search(name):
        kind = match[1].upper()
    elif head.startswith((b"ply\n", b"ply\r")):
        kind = "PLY"
    elif head.startswith(b"NGSP"):
        kind = "SPZ"
    else:
        return None
    file = shlex.quote(re.split(r"[\\/]", name)[-1])
    command = f"npx @playcanvas/splat-transform {file} streamed/lod-meta.json"
    return f"{kind} files cannot be streamed; convert it with: {command}"
