"""Call a cloud's own library, which may not be installed, reads os.environ, and logs what it receives.

A provider's `environ` differs from os.environ inside a job, whose context must not choose the host that gets the
credentials, and when a Python caller passes its own. The libraries cannot be handed a mapping, and changing os.environ
would affect the caller's other threads. So if the two differ in a cloud setting, the library runs in a child process.
"""

import logging
import os
import pickle
import re
import ssl
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import ParamSpec, TypeVar

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import Problem
from configsvc.providers.deadline import Deadline
from configsvc.providers.retries import RETRIES, wait_to_retry
from configsvc.providers.secret_store import SecretError, SecretStore, Unreachable, timed_out, whole_secret

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SETTING = re.compile(
    r"(AWS|BOTO|BOTOCORE|AZURE|MSAL|MSI|IMDS|IDENTITY|GOOGLE|GCE|GCLOUD|CLOUDSDK|SSL_CERT)_.*|.*_(PROXY|CA_BUNDLE)"
    r"|NO_GCE_CHECK|DEFAULT_IDENTITY_CLIENT_ID|REGION_NAME|SSLKEYLOGFILE|HOME|USERPROFILE|APPDATA",
    re.IGNORECASE,
)
_LOGGERS = ("boto3", "botocore", "azure", "msal", "google")
_CHILD = f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__} as m; m._answer_parent()"
_ANSWER_SECONDS = 0.3

_import_lock = threading.Lock()
_muted = ContextVar("muted", default=False)


class MissingExtra(SecretError):
    """The cloud's library is not installed."""

    code = "secret-missing-extra"


class Transient(Unreachable):
    """A failure that is worth another attempt. `retry_after` is the seconds to wait, if the service is throttling."""

    def __init__(self, cause: str, hint: str = "", retry_after: float | None = None) -> None:
        super().__init__(cause, hint)
        self.retry_after = retry_after


class CloudStore(SecretStore):
    """A store whose `fetch` may leave it to its library to find its settings in os.environ."""

    def read(
        self, references: Collection[Reference], deadline: Deadline, leases: bool
    ) -> dict[Reference, Reading | Problem]:
        if _settings(self.environ) == _settings(os.environ):
            return super().read(references, deadline, leases)
        # The child stops waiting for a slow secret early enough to pass on the others.
        earlier = Deadline(deadline.remaining() - _ANSWER_SECONDS)
        earlier.seconds = deadline.seconds  # Its messages name the whole timeout.
        try:
            return call_with_settings(self.environ, deadline, _read, type(self), self.folder, [*references], earlier)
        except SecretError as failure:
            return {reference: failure.problem(whole_secret(reference)) for reference in references}


@contextmanager
def using_library(extra: str, *modules: str) -> Iterator[None]:
    """Import an extra's modules, or raise MissingExtra with the command that installs them.

    Inside the block, the cloud libraries log nothing from this thread. Their debug logs hold secrets and tokens.
    """
    with _import_lock:  # Threads that import a package with cycles together may see it half loaded.
        for module in modules:
            try:
                import_module(module)
            except ImportError:
                from configsvc.model.drivers import install_hint

                raise MissingExtra(f"{module} is not installed", install_hint(extra)) from None
        # A logger's filters do not apply to its children.
        for name in list(logging.root.manager.loggerDict):
            if name.partition(".")[0] in _LOGGERS:
                logging.getLogger(name).addFilter(_is_not_muted)
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def check_ca_bundle(*variables: str) -> None:
    """Check the first of these OS variables that is set. The libraries would blame the credentials or the network."""
    if name := next(filter(os.environ.get, variables), None):
        try:
            _load_certificates(os.environ[name])
        except OSError:
            raise SecretError(f"{name} does not name a readable PEM file", "Correct it, or unset it.") from None


@cache
def _load_certificates(path: str) -> None:
    if not os.path.isdir(path):
        ssl.create_default_context(cafile=path)


def retrying(attempt: Callable[[Deadline], Result], timeout: float) -> Result:
    """Repeat a transient failure twice, or a throttled request for as long as the timeout leaves time for a reply."""
    deadline, retries = Deadline(timeout), 0
    while True:
        try:
            return attempt(deadline)
        except Transient as failure:
            allowed = RETRIES if failure.retry_after is None else None
            if not wait_to_retry(deadline, retries, allowed, failure.retry_after or 0):
                raise
        retries += 1


def call_with_settings(
    environ: Mapping[str, str],
    deadline: Deadline,
    function: Callable[Arguments, Result],
    /,
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Result:
    """Call a module-level function where os.environ has the cloud settings of `environ`, and pass on its SecretError.

    The arguments and the result must be picklable. The deadline only ends a child process.
    """
    if (settings := _settings(environ)) == _settings(os.environ):
        return function(*args, **kwargs)
    others = {name: text for name, text in os.environ.items() if not _SETTING.fullmatch(name)}
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-c", _CHILD],
            input=pickle.dumps(sys.path) + pickle.dumps((function, args, kwargs)),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=others | settings,
            timeout=deadline.remaining(),
            check=True,
        )
        outcome: Result | SecretError = pickle.loads(child.stdout)
    except subprocess.TimeoutExpired:
        raise timed_out(deadline) from None
    except (OSError, ValueError, EOFError, subprocess.CalledProcessError, pickle.UnpicklingError) as failure:
        raise SecretError(f"the process that runs the cloud's library failed with {type(failure).__name__}") from None
    if isinstance(outcome, SecretError):
        raise outcome
    return outcome


def _answer_parent() -> None:
    """Make the call that arrives on standard input, and write its outcome to standard output."""
    with redirect_stdout(sys.stderr):
        function, args, kwargs = pickle.load(sys.stdin.buffer)
        try:
            outcome = function(*args, **kwargs)
        except SecretError as failure:
            outcome = failure
    pickle.dump(outcome, sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # A library's threads must not keep the parent waiting.


def _read(
    store: type[CloudStore], folder: Path, references: list[Reference], deadline: Deadline
) -> dict[Reference, Reading | Problem]:
    return store(os.environ, folder).read(references, deadline, leases=False)


def _settings(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in environ.items() if _SETTING.fullmatch(name)}


def _is_not_muted(record: logging.LogRecord) -> bool:
    return not _muted.get()
