"""Translate a database driver's exception into the login step that failed, a message and a hint.

The driver's own text is never passed on, since it may quote a secret.
"""

import re
import ssl

from configsvc.model.problems import Problem, Status

_STATUSES = {"name": Status.UNREACHABLE, "port": Status.UNREACHABLE, "login": Status.DENIED}

_REFUSED = ("login", "The server refused the user or the password.", "Check both, and that the user may log in here.")
_NO_DATABASE = ("database", "The server has no such database.", "Check its name.")
_NO_ACCESS = ("database", "The user may not open the database, or there is none.", "Check its name and the grants.")
_NO_TLS = ("tls", "The server offers no TLS.", "Turn it on there, or lower the `tls` setting.")
_NEEDS_TLS = ("tls", "The server requires TLS for logins from here.", "Set `tls: require` or stricter.")
_WRONG_HOST_NAME = ("tls", "The server's certificate is for another name.", "Use the name that is in the certificate.")
_UNTRUSTED = ("tls", "The server's certificate is not trusted, or has expired.", "Name its CA file in `tls_ca`.")
TLS_FILES = ("tls", "A certificate or key file cannot be used.", "Check `tls_ca`, `tls_cert` and `tls_key`.")
_HANDSHAKE = ("tls", "The TLS handshake failed.", "Check the server's TLS settings, and the client's certificate.")
_BUSY = ("port", "The server is starting, stopping or full.", "Try again later.")
_STARTUP_OPTIONS = (
    "database",
    "The pooler accepts no startup options.",
    "Remove `options` from the URL, or PGOPTIONS.",
)
NO_INSTANCE = (
    "port",
    "The SQL Server Browser gave no port for the named instance.",
    "Check the instance's name and that the browser answers on UDP port 1434, or add the instance's port to the URL.",
)
_WRONG_SERVER = ("port", "The port is open, but another kind of server is listening.", "Check the port and the driver.")

_POSTGRESQL = (
    (r"database \S+ does not exist|no such database", _NO_DATABASE),
    (r"permission denied for database|not currently accepting connections", _NO_ACCESS),
    (r"authentication failed|no password supplied|no such user|role \S+ (does not exist|is not permitted)", _REFUSED),
    (r"pg_hba.*SSL (encryption|on)", _REFUSED),
    (r"pg_hba", ("login", "No rule in pg_hba.conf admits this login without TLS.", "Add one, or use TLS.")),
    (r"database system is|too many|connection slots|no more connections|query_wait_timeout|for the server", _BUSY),
    (r"unsupported startup parameter", _STARTUP_OPTIONS),
    (r"does not support SSL|channel binding", _NO_TLS),
    (r"does not match host name", _WRONG_HOST_NAME),
    (r"certificate verify failed", _UNTRUSTED),
    (r"(certificate|key) file", TLS_FILES),
    (r"invalid response|expected authentication request|closed the connection|timeout expired", _WRONG_SERVER),
    (r"SSL|certificate", _HANDSHAKE),
)
_MYSQL = {
    **dict.fromkeys((1045, 1130, 1698, 1820, 1862, 3118, 4151), _REFUSED),
    **dict.fromkeys((1049, 1102), _NO_DATABASE),
    **dict.fromkeys((1040, 1053, 1203, 1226), _BUSY),
    **dict.fromkeys((2003, 2006, 2013), _WRONG_SERVER),
    1044: _NO_ACCESS,
    2026: _NO_TLS,
    3159: _NEEDS_TLS,
}
_OTHERS = (
    (r"ORA-125(05|14)|DPY-600[13]|Cannot open database", _NO_ACCESS),
    (r"ORA-(01017|2800[01])|Login failed", _REFUSED),
    (r"SSL|TLS|certificate", _HANDSHAKE),
)


class Failure(Exception):
    """A failed login, with the step at which it failed."""

    def __init__(self, step: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.step = step
        self.problem = Problem(f"{step}-failed", message, hint, status=_STATUSES.get(step, Status.INVALID))


class NoDriver(Failure):
    """The port is open, but no installed driver can log in."""

    def __init__(self, message: str, hint: str, checked: str = "the port was") -> None:
        super().__init__("driver", message, hint)
        self.warning = self.problem._replace(message=f"Only {checked} checked. {message}", warning=True)


def timed_out(step: str, seconds: float) -> Failure:
    """Return the failure for a timeout during this step."""
    if step == "login":
        message = f"The port is open, but the server did not finish a login in {seconds:g} s."
        return Failure("port", message, "Check the port and the driver, or raise --timeout.")
    if step == "tls":
        return Failure(
            step, f"The TLS handshake did not finish in {seconds:g} s.", "Check the port, or raise --timeout."
        )
    what = "The host name was not resolved" if step == "name" else "The port did not answer"
    return Failure(step, f"{what} in {seconds:g} s.", "Check the network and its firewalls, or raise --timeout.")


def diagnose_tls(error: OSError) -> Failure:
    if isinstance(error, ssl.SSLCertVerificationError):
        return Failure(*(_WRONG_HOST_NAME if "mismatch" in error.verify_message else _UNTRUSTED))
    return Failure(*_HANDSHAKE)


def diagnose(dialect: str, error: BaseException) -> Failure:
    """Return the failure that a driver's exception stands for."""
    code = error.args[0] if error.args and isinstance(error.args[0], int) else None
    if dialect in ("mysql", "mariadb"):
        cause = getattr(error, "original_exception", None) or error.__context__ or error
        if isinstance(cause, ssl.SSLError):
            return diagnose_tls(cause)
        if code is None or code in _MYSQL:
            return Failure(*_MYSQL.get(code or 0, _WRONG_SERVER))
    else:
        text = re.sub(r'"[^"]*"', '""', str(error)) if dialect == "postgresql" else str(error)
        for pattern, finding in _POSTGRESQL if dialect == "postgresql" else _OTHERS:
            if re.search(pattern, text):
                return Failure(*finding)
    kind = type(error).__name__ + (f" {code}" if code else "")
    return Failure("login", f"The driver could not log in ({kind}).", "The server's log may say why.")
