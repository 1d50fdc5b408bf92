"""What a file is that is not what was wanted, judged by its first bytes and its name."""

import re
import shlex


def failed_download(head: bytes) -> str | None:
    """The cause, if these bytes are one of the things that failed downloads leave in a file's place."""
    if not head:
        return "the file is empty"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the file itself; run `git lfs pull`"
    # A .splat may begin with any byte, but it is not text.
    if re.fullmatch(rb"(\xef\xbb\xbf)?\s*<[^\0-\x08\x0e-\x1f]*", head[:256]):
        return "it is a web page, not the file itself"
    return None


def conversion_advice(name: str) -> str | None:
    """The cause and its cure, if this is a splat file of a kind that cannot be read."""
    if not re.search(r"\.lcc2?$", name, re.IGNORECASE):
        return None
    file = shlex.quote(re.split(r"[\\/]", name)[-1])
    return (
        "it is an LCC scene, which cannot be read; export it as a PLY, "
        f"or convert it with: npx @playcanvas/splat-transform {file} scene.ply"
    )
