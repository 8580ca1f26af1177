"""A secret kind of reference, `{mock: NAME}`, made of one row and one provider as CONTRIBUTING.md describes."""

from configsvc.model.definitions import Reading
from configsvc.model.problems import BadValue
from configsvc.model.references import Kind


def _check(target):
    if not target.startswith("locker/"):
        raise BadValue("bad-mock-reference", "This is not the name of a locker.", "Write locker/NAME.")


MOCK = Kind(
    name="mock",
    noun="mock secret",
    provider="tests.support.mock_kind:MockSecrets",
    syntax="locker/NAME",
    description="A secret in a mock locker.",
    check=_check,
    secret=True,
    inherited=False,
    shareable=False,
    form_help="The locker's name",
    form_example="locker/hr",
    options={"version": "the version to pin."},
    path=str,
)


class MockSecrets:
    def __init__(self, environ, folder):
        self._secret = environ["MOCK_SECRET"]

    def read(self, references, deadline, leases):
        return {reference: Reading(f"{self._secret}-{reference.version or 'latest'}") for reference in references}
