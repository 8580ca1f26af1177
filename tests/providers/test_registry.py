"""Choosing and importing the provider of a kind."""

import subprocess
import sys
import threading

from configsvc.model.definitions import Reference
from configsvc.model.kinds import KINDS
from configsvc.model.references import secret_store
from configsvc.plugins import SecretStore
from configsvc.providers.registry import Providers
from tests.support import mock_kind
from tests.support.providers import read


def test_a_missing_plugin_is_named():
    problem = read("unheard_of", "a")

    assert problem.code == "unknown-reference"
    assert problem.hint.startswith('Install the package that provides "unheard_of"')


def test_a_store_that_hangs_leaves_the_others_their_time(monkeypatch, tmp_path):
    released = threading.Event()
    hung = type("Hung", (SecretStore,), {"fetch": lambda *_: released.wait()})
    monkeypatch.setattr(mock_kind, "Hung", hung, raising=False)
    monkeypatch.setitem(KINDS, "a", secret_store("a", "secret", f"{mock_kind.__name__}:Hung", "NAME", "x", ".+"))
    (tmp_path / "host").write_text("db")
    wanted = [Reference("a", "x"), Reference("file", "host")]

    found = Providers({}, tmp_path, timeout=1).read(wanted)
    released.set()

    assert (found[wanted[0]].code, found[wanted[1]].reveal()) == ("secret-unreachable", "db")


def test_os_variables_load_no_slow_library():
    program = """
import pathlib, sys
from configsvc.model.definitions import Reference
from configsvc.providers.registry import Providers
Providers({"A": "1"}, pathlib.Path()).read([Reference("env", "A")])
print(sorted({"hvac", "requests", "bs4", "concurrent.futures", "ssl"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
