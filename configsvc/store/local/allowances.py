"""Which references the server may read. Nothing is allowed at first, and a `*` stands for any text."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePath

from configsvc.model.access import Allowance
from configsvc.model.definitions import Reference
from configsvc.model.problems import Problem, Refusal
from configsvc.model.templates import parse_path

_OWN_VARIABLES = ("CTX_", "VAULT_", "PG")
_OWN_MOUNTS = ("auth/", "sys/", "identity/", "cubbyhole/")
_OWN_FOLDERS = {"proc"}
"""Where the server's own credentials are, which no wildcard reaches."""


def check_pattern(pattern: str) -> None:
    kind, _, target = pattern.partition(":")
    segments = re.split(r"[/\\]", target)
    if kind not in ("vault", "env", "file") or not target or not target.isprintable() or ".." in segments:
        hint = "Write it like vault:secret/prod/*, env:NAME or file:/run/secrets/*."
        raise Refusal(Problem("bad-pattern", f'"{pattern}" is no pattern of references.', hint))


def patterns_for(allowances: Iterable[Allowance], environment: str) -> list[str]:
    return [item.pattern for item in allowances if item.environment.casefold() == environment.casefold()]


def is_allowed(reference: Reference, patterns: list[str], environ: Mapping[str, str]) -> bool:
    """`environ` is the server's. A file is its to read only if the OS variables in the path are too."""
    kind, target, _ = reference
    if kind == "env":
        is_own = target.upper().startswith(_OWN_VARIABLES)
        return f"env:{target}" in patterns if is_own else _matches(f"env:{target}", patterns)
    if kind == "vault":
        return any(_allows_secret(pattern, target) for pattern in patterns)
    parts = parse_path(target)
    if not all(isinstance(part, str) or is_allowed(part, patterns, environ) for part in parts):
        return False
    path = PurePath("".join(part if isinstance(part, str) else environ.get(part.target, "") for part in parts))
    if _OWN_FOLDERS & set(path.parts[:2]):
        return f"file:{path.as_posix()}" in patterns
    return ".." not in path.parts and _matches(f"file:{path.as_posix()}", patterns)


def _allows_secret(pattern: str, target: str) -> bool:
    """The path and the key are matched apart, so that a key cannot spell the rest of an allowed path."""
    path, _, key = target.rpartition("#")
    if pattern == f"vault:{path}":
        return True
    wanted_path, _, wanted_key = pattern.rpartition("#") if "#" in pattern else (pattern, "", "*")
    if path.lower().startswith(_OWN_MOUNTS) and wanted_path != f"vault:{path}":
        return False
    return _matches(f"vault:{path}", [wanted_path]) and _matches(key, [wanted_key])


def _matches(text: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", pattern)) for pattern in patterns)
