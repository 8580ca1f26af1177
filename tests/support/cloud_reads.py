"""Read from the stand-ins for Azure and Google in this process."""

import os
from pathlib import Path

from configsvc.model.definitions import Reference
from configsvc.model.problems import Problem
from configsvc.providers import retries
from configsvc.providers.registry import Providers


class Reader:
    """One runner's providers, with OS variables that point at a stand-in that has been emptied."""

    def __init__(self, kind, service, monkeypatch):
        service.reset()
        for name, text in service.environ.items():
            monkeypatch.setenv(name, text)
        monkeypatch.setattr(retries, "RETRY_SECONDS", 0.01)
        self.kind, self.service, self.providers = kind, service, Providers(os.environ, Path(), 60)

    def read_all(self, targets, version=None, deadline=None):
        references = [Reference(self.kind, target, version) for target in targets]
        found = self.providers.read(references, deadline=deadline)
        return [found[reference] for reference in references]

    def read(self, target, version=None, deadline=None):
        return self.read_all([target], version, deadline)[0]

    def value(self, target, version=None):
        found = self.read(target, version)
        assert not isinstance(found, Problem), found
        return found.reveal()

    def refusal(self, target, version=None, deadline=None):
        """Return the problem's code, message and hint as one text, which holds nothing from a reply."""
        found = self.read(target, version, deadline)
        assert isinstance(found, Problem)
        assert "canary" not in repr(found)
        return f"{found.code}: {found.message} {found.hint}"


def in_turn(*answers):
    """Return a function that gives these answers, and then leaves it to the stand-in."""
    remaining = iter(answers)
    return lambda request: next(remaining, None)
