"""Read Vault references in a test, and check on the way that no problem shows a credential."""

from pathlib import Path

from configsvc.model.definitions import Reading, Reference
from configsvc.providers.registry import Providers

PASSWORD = "tr0ub4dor-horse"
_CREDENTIALS = ("_TOKEN", "_SECRET_ID", "_JWT", "_PASSWORD", "_ACCESS_KEY")


def client(environ, timeout=30):
    return Providers(environ, Path(), timeout)


def read_all(environ, *targets, version=None, leases=True, timeout=30, through=None):
    """For each target its data or its Problem; one that was not read is left out."""
    references = [Reference("vault", target, version) for target in targets]
    found = (through or client(environ, timeout)).read(references, leases=leases)
    for secret in (PASSWORD, *(text for name, text in environ.items() if name.endswith(_CREDENTIALS))):
        assert not secret or secret.strip() not in repr(found)
    outcomes = [found[reference] for reference in references if reference in found]
    return [outcome.reveal() if isinstance(outcome, Reading) else outcome for outcome in outcomes]


def read(environ, target, **options):
    [outcome] = read_all(environ, target, **options)
    return outcome
