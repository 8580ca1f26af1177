"""Read `{sops: FILE#KEY}`: a key of a file that the `sops` program decrypts."""

import re
import shutil
import subprocess
import time

from configsvc.plugins import Denied, Missing, NotText, Reading, SecretError, SecretStore, Unreachable

_NO_KEY = 128
_ALTERED = (24, 25, 51, 52)
_INSTALL = "Install SOPS 3.13 or later, and put it on PATH."


class SopsFiles(SecretStore):
    syntax = "FILE#KEY"
    example = "secrets/prod.yaml#db.password"
    # On Windows, a path that starts with two slashes names a host.
    name_pattern = r"(?!-|//)([A-Za-z]:)?[\w ./@+-]+"
    has_versions = False
    credentials = (
        *("SOPS_AGE_KEY", "SOPS_AGE_KEY_FILE", "SOPS_AGE_KEY_CMD"),
        *("SOPS_AGE_SSH_PRIVATE_KEY_FILE", "SOPS_AGE_SSH_PRIVATE_KEY_CMD"),
        *("~/.config/sops", "~/Library/Application Support/sops"),
    )
    _is_version_checked = False

    def fetch(self, name: str, version: str | None, timeout: float) -> Reading:
        path = (self.folder / name).absolute()  # An absolute path is never taken for an option.
        if not path.is_file():
            raise Missing("there is no such file", "A relative path starts at the workspace.")
        end = time.monotonic() + timeout * 0.95  # This leaves time to end sops before ctx exits.
        if not self._is_version_checked:
            self._check_version(end)
        done = self._run(end, "decrypt", "--output-type", "json", str(path))
        details = "Run `sops decrypt` on the file for details."
        if done.returncode == _NO_KEY:
            raise Denied("no key here opens the file", f"Set SOPS_AGE_KEY_FILE, or sops' other credentials. {details}")
        if done.returncode in _ALTERED:
            raise SecretError("the file was changed without sops", "Restore it, and edit it with `sops edit`.")
        if done.returncode:
            raise SecretError(f"sops exited with status {done.returncode}", f"Check that it is encrypted. {details}")
        try:
            return Reading(done.stdout.decode())
        except UnicodeDecodeError:
            raise NotText from None

    def _check_version(self, end: float) -> None:
        """Refuse a sops that ignores SOPS_HC_VAULT_ALLOWLIST."""
        found = re.match(rb"sops (\d+)\.(\d+)", self._run(end, "--version").stdout)
        if not found or (int(found[1]), int(found[2])) < (3, 13):
            raise SecretError("the program sops is too old, or does not state its version", _INSTALL)
        self._is_version_checked = True

    def _run(self, end: float, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        if not (program := shutil.which("sops", path=self.environ.get("PATH"))):
            raise SecretError("the program sops is not installed", _INSTALL)
        # By default, sops sends VAULT_TOKEN to any Vault address that the file states.
        allowlist = self.environ.get("SOPS_HC_VAULT_ALLOWLIST") or "none"
        try:
            return subprocess.run(
                [program, "--disable-version-check", *arguments],
                env={**self.environ, "SOPS_HC_VAULT_ALLOWLIST": allowlist},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # Its errors can quote the file, which may not be encrypted.
                timeout=end - time.monotonic(),
            )
        except subprocess.TimeoutExpired:
            raise Unreachable("sops did not finish in time", "Try again, or raise --timeout.") from None
