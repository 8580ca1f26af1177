"""Read one reference as a runner would."""

from pathlib import Path

from configsvc.model.definitions import Reference
from configsvc.providers.registry import Providers


def read(kind, target, folder=Path(), timeout=30, **environ):
    [outcome] = Providers(environ, folder, timeout).read([Reference(kind, target)]).values()
    return outcome
