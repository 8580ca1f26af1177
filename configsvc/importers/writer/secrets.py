"""Detect the variables, parts of values and descriptions that are secret and must not be written to files."""

import re
from collections.abc import Iterable
from itertools import groupby, islice, pairwise
from typing import NamedTuple

import re2

from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.incoming import Cell, Column, Incoming, Owner
from configsvc.model.passwords import SECRET_WORD, UNKNOWN_PART, URL_LOGIN, may_hold_secret, may_name_secret
from configsvc.model.problems import Problem

_Span = tuple[int, int]

_KEY = rf"[\w. -]*(?:{SECRET_WORD})\s*=\s*"
_KEY_VALUE_PASSWORDS = [
    (re2.compile(rf"(?i)[?&]{_KEY}([^&]+)"), re2.compile(r"(&[\w.-]+=[^&]*)*&?")),
    (
        re2.compile(rf"""(?i)(?:^|;){_KEY}(\{{(?:[^}}]|\}}\}})*\}}|"(?:[^"]|"")*"|'(?:[^']|'')*'|[^;]+)"""),
        re2.compile(r"(;\s*[\w. -]+=[^;]*)*;?\s*"),
    ),
    (re2.compile(rf"""(?i)(?:^|\s)--[\w-]*(?:{SECRET_WORD})[= ]([^\s"'\\]+)"""), re2.compile(r"(\s+-.*)?")),
]
"""Patterns of a password, each with what must follow it for its end to be certain."""
_LIBPQ_KEY = (
    r"host|hostaddr|port|dbname|user|password|passfile|service|options|target_session_attrs|channel_binding"
    r"|(?:ssl|gss|krb|keepalives)\w*|\w+_(?:timeout|name|encoding)|schemas|active_schema|tables"
)
"""The keywords of PostgreSQL's connection strings, and those that GDAL adds after `PG:`."""
_LIBPQ_PAIR = rf"""({_LIBPQ_KEY}) *= *('(?:[^'\\]|\\.)*'|[^\s'"\\;]+)"""
_LIBPQ_PAIRS = re2.compile(_LIBPQ_PAIR)
_LIBPQ_STRING = re2.compile(rf"""\s*"?(?:PG:)?{_LIBPQ_PAIR}(?:\s+{_LIBPQ_PAIR})+"?\s*""")
_LOGINS = [
    re2.compile(f"(?s){URL_LOGIN}"),
    re2.compile(r"(?s)^jdbc:oracle:\w+:[^/@\s]+/(.+)@"),
]
_MAX_PASSWORDS = 8
_TOKEN = re.compile(r"\$\$|\$\{[^{}]*\}|.", re.DOTALL)
_WORD = rf"{SECRET_WORD}|kennwort|passwort|mot de passe|\b(pw|pass|mdp|pin)\b"
_LOGIN = r"\b(log[io]n|user(name)?|account|creds|credentials?)\b"
_STATES_A_PASSWORD = re.compile(
    rf"({_WORD})(\W{{1,3}}(is|was|ist|est)\b|\s?[:=])|{_LOGIN}\W{{1,3}}\w\S{{0,80}}\s?/", re.IGNORECASE
)
_ABOUT_A_LOGIN = re.compile(f"{_WORD}|{_LOGIN}", re.IGNORECASE)
_UNLIKE_A_WORD = re.compile(r"[^\W\d_]{2}[!#$%*@_-]?\d|\d[^\W\d_]{2}")
_PROSE = re.compile(r"[^\W\d_][^\W\dA-Z_]*([ ,.'()/-]+([^\W\d_][^\W\dA-Z_]*|[A-Z]{2,5}))+[.)]?")
_ENGINE_REFERENCE = re.compile(r"\$\{[\w.-]+\}|%%[\w.-]+%%|#\{[\w -]+:[^{}]+\}")
_SHORTEST_TO_RECOGNISE = 4
_SHORTEST_INSIDE_A_WORD = 6


class Piece(NamedTuple):
    """A run of a value's text that is either all secret or all public."""

    text: str
    is_name: bool
    """Whether it is a `${name}` in a template."""
    is_secret: bool


def passwords(text: str) -> list[_Span]:
    """Return the start and end of each password in a URL, connection string or command line, in order.

    If either end of a password is uncertain, the whole text counts as the secret.
    """
    if not may_hold_secret(text):
        return []
    found: list[_Span] = []
    rest = text
    # Each match is blanked out with semicolons, which no pattern mistakes for a secret.
    # A password that comes first may be in another syntax, where spaces do not end it.
    if _LIBPQ_STRING.fullmatch(text) and not text.lstrip().startswith(("password", "sslpassword")):
        for pair in islice((p for p in _LIBPQ_PAIRS.finditer(text) if p[1].endswith("password")), _MAX_PASSWORDS):
            found.append(pair.span(2))
            rest = _blanked(rest, pair.span())
    for pattern, ending in _KEY_VALUE_PASSWORDS:
        while len(found) < _MAX_PASSWORDS and (match := pattern.search(rest)):
            if not ending.fullmatch(text[match.end() :]):
                return [(0, len(text))]
            found.append(match.span(1))
            rest = _blanked(rest, match.span())
    for pattern in _LOGINS:
        if match := pattern.search(rest):
            if "@" in text[match.end() :]:
                return [(0, len(text))]
            found.append(match.span(1))
            rest = _blanked(rest, match.span())
    found.sort()
    overlap = any(first[1] > second[0] for first, second in pairwise(found))
    return [(0, len(text))] if overlap or may_hold_secret(rest.replace(UNKNOWN_PART, ";")) else found


def _blanked(text: str, span: _Span) -> str:
    start, end = span
    return text[:start] + ";" * (end - start) + text[end:]


def pieces(cell: Cell, is_secret: bool) -> list[Piece]:
    """Split a value into secret text, public text and template references."""
    text = cell.text or ""
    if not cell.value.is_template and (is_secret or not may_hold_secret(text)):
        return [Piece(text, False, is_secret)] if text else []
    tokens = (
        [token[0] if token == "$$" else token for token in _TOKEN.findall(text)] if cell.value.is_template else text
    )
    shape = "".join(token if len(token) == 1 else UNKNOWN_PART for token in tokens)
    marks = [False] * len(shape)
    for start, end in [(0, len(shape))] if is_secret else passwords(shape):
        marks[start:end] = [True] * (end - start)
    runs = groupby(range(len(shape)), lambda at: (at + 1 if len(tokens[at]) > 1 else 0, marks[at]))
    return [Piece("".join(tokens[at] for at in run), bool(name), secret) for (name, secret), run in runs]


class SecretDetector:
    """Marks the secret variables of an import, and checks descriptions for passwords."""

    def __init__(self, incoming: Incoming, files: FileEditor, notes: list[Problem], known: Iterable[str] = ()) -> None:
        """Mark the secrets. `known` has the passwords in parts of the source that are not imported."""
        self._incoming = incoming
        self._notes = notes
        self._passwords = set(known)
        self._lengths: dict[str, set[int]] = {}
        """The lengths of the passwords that look like no ordinary word, keyed by their first characters."""
        columns = [(owner, column) for owner in incoming.owners for column in owner.columns.values()]
        for owner, column in columns:
            column.secret = column.secret or _is_secret(column) or _is_kept_whole(owner, column, files)
        self._propagate(list(columns))
        self.passwords = frozenset(self._passwords)
        """The passwords that other values are searched for."""
        for text in filter(_is_distinctive, self._passwords):
            self._lengths.setdefault(text[:_SHORTEST_INSIDE_A_WORD], set()).add(len(text))
        repeating = [(owner, column) for owner, column in columns if self._repeats_a_password(column)]
        for owner, column in repeating:
            self._mark(owner, column, "it contains another secret of this source")
        self._propagate(repeating)

    def _propagate(self, waiting: list[tuple[Owner, Column]]) -> None:
        """Collect the known passwords, and mark as secret each variable that a secret is built from."""
        while waiting:
            owner, column = waiting.pop()
            for piece in _secret_pieces(column):
                if not piece.is_name:
                    self._passwords.add(piece.text)
                    continue
                for holder, source in self._find_variable(owner, piece.text[2:-1].strip()):
                    if not source.secret:
                        self._mark(holder, source, f"the secret in {column.key} is made from it")
                        waiting.append((holder, source))

    def _mark(self, owner: Owner, column: Column, reason: str) -> None:
        column.secret = True
        message, context = f"It is a secret, because {reason}.", f"job {owner.name}" if owner.is_job else None
        self._notes.append(Problem("made-secret", message, variable=column.key, context=context))

    def _repeats_a_password(self, column: Column) -> bool:
        if column.secret or not self._passwords:
            return False
        cells = {cell.identity: cell for cell in column.cells}.values()
        public_texts = (p.text for cell in cells for p in pieces(cell, False) if not (p.is_secret or p.is_name))
        return any(map(self._has_password, public_texts))

    def _has_password(self, text: str) -> bool:
        """Return whether the text contains a known password.

        A password like `postgres` is also a user and a folder, so it counts only after the first word, as in a command.
        """
        words = (word.strip("\"'") for word in text.split()[1:])
        return any(len(word) >= _SHORTEST_TO_RECOGNISE and word in self._passwords for word in words) or any(
            text[at : at + length] in self._passwords
            for at in range(len(text) if self._lengths else 0)
            for length in self._lengths.get(text[at : at + _SHORTEST_INSIDE_A_WORD], ())
        )

    def _find_variable(self, owner: Owner, name: str) -> list[tuple[Owner, Column]]:
        """Find the variable that a name in a template refers to. The list has at most one item."""
        groups = self._incoming.groups
        candidates = [(owner, name), *((groups[group], name) for group in owner.uses)]
        if (group := name.partition(".")[0]) in groups:
            candidates.append((groups[group], name.partition(".")[2]))
        return [(holder, holder.columns[bare]) for holder, bare in candidates if bare in holder.columns][:1]

    def is_safe_description(self, text: str, column: Column | None = None) -> bool:
        """Return whether a description is safe to write. A secret's description must consist of plain words."""
        text = text.encode(errors="replace").decode()
        words = {word for part in text.split() for word in (part, part.strip("\"'().,;:"), *re.split("[/:=]", part))}
        if any(len(word) >= _SHORTEST_TO_RECOGNISE and word in self._passwords for word in {text, *words}):
            return False
        own = [piece.text for piece in _secret_pieces(column) if not piece.is_name] if column else []
        if any(secret in text for secret in own) or may_hold_secret(text) or _STATES_A_PASSWORD.search(text):
            return False
        if self._has_password(text) or (_ABOUT_A_LOGIN.search(text) and _UNLIKE_A_WORD.search(text)):
            return False
        return not (column and column.secret) or (len(text) < 500 and bool(_PROSE.fullmatch(text)))


def _is_distinctive(password: str) -> bool:
    """Return whether a password is unusual enough to be recognised inside other text."""
    is_word = password.isalpha() and (password.islower() or password.istitle() or password.isupper())
    return len(password) >= (12 if is_word or password.isdigit() else _SHORTEST_INSIDE_A_WORD)


def _secret_pieces(column: Column) -> Iterable[Piece]:
    cells = {cell.identity: cell for cell in column.cells}.values()
    return [piece for cell in cells for piece in pieces(cell, column.secret) if piece.is_secret]


def _is_kept_whole(owner: Owner, column: Column, files: FileEditor) -> bool:
    """Return whether the workspace has a text with a password inside it as one secret."""
    known = schema.variables.get(column.found.name) if (schema := files.schema(owner.stem)) else None
    texts = (cell.text for cell in column.cells if cell.text and not cell.value.is_template)
    return bool(known and known.secret) and any(map(passwords, texts))


def _is_secret(column: Column) -> bool:
    cells = column.cells
    if any(cell.value.is_needed for cell in cells):
        return True
    texts = {cell.text for cell in cells if cell.text and not cell.value.is_template}
    if column.found.raw and texts and all(map(_ENGINE_REFERENCE.fullmatch, texts)):
        return False
    may_be_bool = column.found.type == "bool" or bool(texts)
    has_secret_name = any(may_name_secret(column.found.name, text) for text in texts or [""])
    if has_secret_name and not (may_be_bool and {text.lower() for text in texts} <= {"true", "false"}):
        return True
    return any(passwords(text) == [(0, len(text))] for text in texts)
