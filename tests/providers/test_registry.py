"""Choosing and importing the provider of a kind."""

import subprocess
import sys

from tests.support.providers import read


def test_kind_from_a_newer_version_is_refused():
    assert read("unheard_of", "a").code == "unknown-reference"


def test_os_variables_load_no_slow_library():
    program = """
import pathlib, sys
from configsvc.model.definitions import Reference
from configsvc.providers.registry import Providers
Providers({"A": "1"}, pathlib.Path()).read([Reference("env", "A")])
print(sorted({"hvac", "requests", "bs4", "concurrent.futures", "ssl"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
