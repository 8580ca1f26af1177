"""The manual's complete workflows, checked by actionlint. tests/docs runs their steps."""

import subprocess

import pytest

from tests.docs.pages import PAGES, blocks
from tests.support.processes import program

WORKFLOWS = {page: b.text for page in PAGES for b in blocks(page) if "\n    runs-on: " in b.text}


@pytest.mark.parametrize("page", WORKFLOWS)
def test_actionlint_accepts_the_workflow(page):
    command = [program("actionlint"), "-shellcheck=", "-pyflakes=", "-"]

    done = subprocess.run(command, input=WORKFLOWS[page], capture_output=True, text=True, timeout=60)

    assert done.returncode == 0, done.stdout + done.stderr
