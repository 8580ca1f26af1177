"""Real public files and awkward values, kept beside the checkout and not in it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def shared(path):
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"shared/{path} is not beside the checkout")
    return found
