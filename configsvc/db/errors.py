"""The errors that a store can fail with, worded the same for SQLite and PostgreSQL."""

from enum import Enum

from configsvc.model.problems import Problem, Refusal, Status

URL_FORMS = "Write sqlite:///PATH or postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
COMMIT_UNKNOWN = "store-no-reply"


class Failure(Enum):
    UNREACHABLE = "store-unreachable", "cannot be reached", "Check that it is running, and try again."
    LOCKED = "store-locked", "is busy", "Try again."
    LOGIN = "store-login", "refused the login", "Check the user and the password in the database URL."
    DENIED = "store-denied", "denied access", "Ask its owner for access. A new or older store needs write access once."
    MISSING = "store-missing", "does not exist", "Correct the database URL, or create what is missing."
    DAMAGED = "store-damaged", "is damaged", "Check that it is the right one, or restore a backup into a new store."
    FULL = "store-full", "is out of space", "Free some space, and try again."
    SETTINGS = "store-url", "cannot be used with this URL", "Correct the options in the database URL."
    OTHER = "store-failed", "failed", "Look at the database's own log and at its disk."

    def of(self, store: str, cause: str) -> Refusal:
        """Build the refusal. `store` starts the sentence. Neither it nor `cause` may contain a password or a value."""
        code, what, hint = self.value
        return Refusal(Problem(code, f"{store} {what}: {cause}.", hint, status=_STATUSES.get(self, Status.INVALID)))


_STATUSES = {
    Failure.UNREACHABLE: Status.UNREACHABLE,
    Failure.LOCKED: Status.UNREACHABLE,
    Failure.LOGIN: Status.DENIED,
    Failure.DENIED: Status.DENIED,
}


def bad_url(cause: str, hint: str = URL_FORMS) -> Refusal:
    """Refuse a URL without quoting it: if it cannot be parsed, any part of it may be the password."""
    return Refusal(Problem("store-url", f"The database URL {cause}.", hint))


def commit_unknown(store: str) -> Refusal:
    """Report that the connection was lost or hung during a commit. `store` starts the sentence."""
    message = f"{store} did not confirm the change. It may or may not have been carried out."
    return Refusal(Problem(COMMIT_UNKNOWN, message, "`ctx audit` shows what was done.", status=Status.UNREACHABLE))


def unknown_revision(number: int) -> Refusal:
    return Refusal(Problem("unknown-revision", f"There is no revision {number}.", "`ctx log` lists them."))
