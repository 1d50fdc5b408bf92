"""Runs pytest inside the Blender program: blender -b --python in_program.py -- ARGUMENTS."""

import os
import sys

import pytest

status = pytest.main(sys.argv[sys.argv.index("--") + 1 :])
sys.stdout.flush()
os._exit(status)
