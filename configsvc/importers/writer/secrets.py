"""Which variables, which parts of a value and which descriptions must stay out of the files."""

import re
from collections.abc import Iterable
from itertools import groupby, pairwise, product
from typing import NamedTuple

import re2

from configsvc.documents.snapshot import Snapshot
from configsvc.importers.writer.incoming import Cell, Column, Estate, Owner
from configsvc.model.definitions import Reference, references
from configsvc.model.passwords import HOLE, SECRET_WORD, URL_LOGIN, may_hold_secret, may_name_secret
from configsvc.model.problems import Problem

# Where in a URL, a connection string or a command line its passwords stand.
# Only a stretch whose two ends are certain is given. In doubt the whole text is the secret.

Stretch = tuple[int, int]

_KEY = rf"[\w. -]*(?:{SECRET_WORD})\s*=\s*"
_PAIRS = [
    (re2.compile(rf"(?i)[?&]{_KEY}([^&]+)"), re2.compile(r"(&[\w.-]+=[^&]*)*&?")),
    (
        re2.compile(rf"""(?i)(?:^|;){_KEY}(\{{(?:[^}}]|\}}\}})*\}}|"(?:[^"]|"")*"|'(?:[^']|'')*'|[^;]+)"""),
        re2.compile(r"(;\s*[\w. -]+=[^;]*)*;?\s*"),
    ),
    (re2.compile(rf"""(?i)(?:^|\s)--[\w-]*(?:{SECRET_WORD})[= ]([^\s"'\\]+)"""), re2.compile(r"(\s+-.*)?")),
]
"""Each with what must follow, for the password to have ended there."""
_LOGINS = [
    re2.compile(f"(?s){URL_LOGIN}"),
    re2.compile(r"(?s)^jdbc:oracle:\w+:[^/@\s]+/(.+)@"),
]
_MOST = 8


def passwords(text: str) -> list[Stretch]:
    """In the order of the text. A text that holds no secret has none."""
    if not may_hold_secret(text):
        return []
    found: list[Stretch] = []
    rest = text
    # What is found is blanked with semicolons, which no pattern takes for a secret.
    for pattern, ending in _PAIRS:
        while len(found) < _MOST and (match := pattern.search(rest)):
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
    return [(0, len(text))] if overlap or may_hold_secret(rest.replace(HOLE, ";")) else found


def _blanked(text: str, stretch: Stretch) -> str:
    start, end = stretch
    return text[:start] + ";" * (end - start) + text[end:]


# Name the place of each secret: in Vault, or in an OS variable that nothing else refers to.


class References:
    def __init__(self, before: Snapshot, vault_prefix: str | None, former_names: dict[str, list[str]]) -> None:
        self._former_names = former_names
        self._prefix = vault_prefix and vault_prefix.strip("/")
        self._users: dict[str, set[tuple[str, str]]] = {}
        """For each OS variable, the documents and the variables that refer to it."""
        self._given: dict[tuple[str, str], Reference] = {}
        layers = [before.settings(place) for name in before.environment_names.values() for place in before.places(name)]
        for settings in [*map(before.defaults, before.groups() + before.jobs()), *layers]:
            for key, definition in settings.definitions.items():
                for reference in references(definition.source):
                    self._users.setdefault(reference.target, set()).add((definition.origin.file or "", key))

    def name(self, path: str, field: str, user: tuple[str, str]) -> Reference:
        """`path` starts with the environment, so that a shell or a policy for one cannot serve another."""
        for former in self._former_paths(path):
            # The secret is already where the reference points, so that stays when its environment is renamed.
            target = f"{self._prefix}/{former}#{field}" if self._prefix else _os_name(f"{former}_{field}")
            if user in self._users.get(target, ()):
                return Reference("vault" if self._prefix else "env", target)
        if self._prefix:
            return Reference("vault", f"{self._prefix}/{path}#{field}")
        if (path, field) not in self._given:
            name = base = _os_name(f"{path}_{field}")
            number = 1
            while user not in self._users.setdefault(name, {user}):
                name = f"{base}_{(number := number + 1)}"
            self._given[path, field] = Reference("env", name)
        return self._given[path, field]

    def replaces(self, vault_target: str, os_variable: str) -> bool:
        """Whether an import once gave this secret that OS variable, which then gives way to Vault."""
        path = vault_target.removeprefix(f"{self._prefix}/")
        return any(re.fullmatch(rf"{_os_name(own)}(_\d+)?", os_variable) for own in (path, *self._former_paths(path)))

    def _former_paths(self, path: str) -> list[str]:
        """List what a path was before the environments in it were renamed. One that lends a password is in it too."""
        parts = re.split("([/#])", path)
        places = (0, 6) if parts[4:5] == ["from"] else (0,)
        choices = [[part, *(self._former_names.get(part, ()) if n in places else ())] for n, part in enumerate(parts)]
        return ["".join(choice) for choice in product(*choices)][1:]


def _os_name(text: str) -> str:
    return re.sub(r"[^A-Z0-9]|^(?=[0-9])", "_", text.upper())


_TOKEN = re.compile(r"\$\$|\$\{[^{}]*\}|.", re.DOTALL)
_WORD = rf"{SECRET_WORD}|kennwort|passwort|mot de passe|\b(pw|pass|mdp|pin)\b"
_LOGIN = r"\b(log[io]n|user(name)?|account|creds|credentials?)\b"
_TOLD = re.compile(rf"({_WORD})(\W{{1,3}}(is|was|ist|est)\b|\s?[:=])|{_LOGIN}\W{{1,3}}\w\S{{0,80}}\s?/", re.IGNORECASE)
_ABOUT_A_LOGIN = re.compile(f"{_WORD}|{_LOGIN}", re.IGNORECASE)
_UNLIKE_A_WORD = re.compile(r"[^\W\d_]{2}[!#$%*@_-]?\d|\d[^\W\d_]{2}")
_PROSE = re.compile(r"[^\W\d_][^\W\dA-Z_]*([ ,.'()/-]+([^\W\d_][^\W\dA-Z_]*|[A-Z]{2,5}))+[.)]?")
_ENGINE_REFERENCE = re.compile(r"\$\{[\w.-]+\}|%%[\w.-]+%%|#\{[\w -]+:[^{}]+\}")
_SHORTEST_TO_RECOGNISE = 4
_SHORTEST_INSIDE_A_WORD = 6


class Piece(NamedTuple):
    text: str
    is_name: bool
    """It is a template's `${name}`."""
    is_secret: bool


def pieces(cell: Cell, is_secret: bool) -> list[Piece]:
    text = cell.text or ""
    if not cell.value.is_template and (is_secret or not may_hold_secret(text)):
        return [Piece(text, False, is_secret)] if text else []
    tokens = (
        [token[0] if token == "$$" else token for token in _TOKEN.findall(text)] if cell.value.is_template else text
    )
    shape = "".join(token if len(token) == 1 else HOLE for token in tokens)
    marks = [False] * len(shape)
    for start, end in [(0, len(shape))] if is_secret else passwords(shape):
        marks[start:end] = [True] * (end - start)
    runs = groupby(range(len(shape)), lambda at: (at + 1 if len(tokens[at]) > 1 else 0, marks[at]))
    return [Piece("".join(tokens[at] for at in run), bool(name), secret) for (name, secret), run in runs]


class Secrecy:
    """Marks the secret columns of an estate."""

    def __init__(self, estate: Estate, notes: list[Problem]) -> None:
        self._estate = estate
        self._notes = notes
        self._clear: set[str] = set()
        self._lengths: dict[str, set[int]] = {}
        """Of the passwords that are like no ordinary word, by how they start."""
        columns = [(owner, column) for owner in estate.owners for column in owner.columns.values()]
        for _, column in columns:
            column.secret = column.secret or _is_secret(column)
        self._spread(list(columns))
        for text in filter(_is_distinctive, self._clear):
            self._lengths.setdefault(text[:_SHORTEST_INSIDE_A_WORD], set()).add(len(text))
        repeating = [(owner, column) for owner, column in columns if self._repeats_a_password(column)]
        for owner, column in repeating:
            self._mark(owner, column, "it contains another secret of this source")
        self._spread(repeating)

    def _spread(self, waiting: list[tuple[Owner, Column]]) -> None:
        while waiting:
            owner, column = waiting.pop()
            for piece in _secret_pieces(column):
                if not piece.is_name:
                    self._clear.add(piece.text)
                    continue
                for holder, source in self._named(owner, piece.text[2:-1].strip()):
                    if not source.secret:
                        self._mark(holder, source, f"the secret in {column.key} is made from it")
                        waiting.append((holder, source))

    def _mark(self, owner: Owner, column: Column, reason: str) -> None:
        column.secret = True
        message, context = f"It is a secret, since {reason}.", f"job {owner.name}" if owner.is_job else None
        self._notes.append(Problem("made-secret", message, variable=column.key, context=context))

    def _repeats_a_password(self, column: Column) -> bool:
        if column.secret or not self._clear:
            return False
        cells = {cell.identity: cell for cell in column.cells}.values()
        shown = (p.text for cell in cells for p in pieces(cell, False) if not (p.is_secret or p.is_name))
        return any(map(self._has_password, shown))

    def _has_password(self, text: str) -> bool:
        """One like `postgres` is also a user and a folder, so it counts only as a later word, as in a command."""
        words = (word.strip("\"'") for word in text.split()[1:])
        return any(len(word) >= _SHORTEST_TO_RECOGNISE and word in self._clear for word in words) or any(
            text[at : at + length] in self._clear
            for at in range(len(text) if self._lengths else 0)
            for length in self._lengths.get(text[at : at + _SHORTEST_INSIDE_A_WORD], ())
        )

    def _named(self, owner: Owner, name: str) -> list[tuple[Owner, Column]]:
        groups = self._estate.groups
        candidates = [(owner, name), *((groups[group], name) for group in owner.uses)]
        if (group := name.partition(".")[0]) in groups:
            candidates.append((groups[group], name.partition(".")[2]))
        return [(holder, holder.columns[bare]) for holder, bare in candidates if bare in holder.columns][:1]

    def may_show(self, text: str, column: Column | None = None) -> bool:
        """Whether a description can be written. Beside a secret, only plain words are trusted."""
        text = text.encode(errors="replace").decode()
        words = {word for part in text.split() for word in (part, part.strip("\"'().,;:"), *re.split("[/:=]", part))}
        if any(len(word) >= _SHORTEST_TO_RECOGNISE and word in self._clear for word in {text, *words}):
            return False
        own = [piece.text for piece in _secret_pieces(column) if not piece.is_name] if column else []
        if any(secret in text for secret in own) or may_hold_secret(text) or _TOLD.search(text):
            return False
        if self._has_password(text) or (_ABOUT_A_LOGIN.search(text) and _UNLIKE_A_WORD.search(text)):
            return False
        return not (column and column.secret) or (len(text) < 500 and bool(_PROSE.fullmatch(text)))


def _is_distinctive(password: str) -> bool:
    is_word = password.isalpha() and (password.islower() or password.istitle() or password.isupper())
    return len(password) >= (12 if is_word or password.isdigit() else _SHORTEST_INSIDE_A_WORD)


def _secret_pieces(column: Column) -> Iterable[Piece]:
    cells = {cell.identity: cell for cell in column.cells}.values()
    return [piece for cell in cells for piece in pieces(cell, column.secret) if piece.is_secret]


def _is_secret(column: Column) -> bool:
    cells = column.cells
    if any(cell.value.is_needed for cell in cells):
        return True
    texts = {cell.text for cell in cells if cell.text and not cell.value.is_template}
    if column.found.raw and texts and all(map(_ENGINE_REFERENCE.fullmatch, texts)):
        return False
    is_switch = column.found.type == "bool" or bool(texts)
    is_named_so = any(may_name_secret(column.found.name, text) for text in texts or [""])
    if is_named_so and not (is_switch and {text.lower() for text in texts} <= {"true", "false"}):
        return True
    return any(passwords(text) == [(0, len(text))] for text in texts)
