"""Helpers that several test packages share."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "samples" / "island" / "lod-meta.json"


def unavailable(reason):
    """Skip the test, except in CI, where a skipped test would pass unnoticed."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
