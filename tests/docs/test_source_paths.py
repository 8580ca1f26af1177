"""The pages for contributors name only files that exist."""

import re

import pytest

from tests.support.shared import ROOT


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_named_files_exist(page):
    paths = re.findall(r"`([a-z_./-]+/[a-z_]+\.(?:py|md))`", (ROOT / page).read_text(encoding="utf-8"))

    assert paths
    assert [path for path in paths if not ((ROOT / path).exists() or (ROOT / "configsvc" / path).exists())] == []
