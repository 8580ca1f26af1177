"""Properties of any text of one value: a template, a Vault reference, an expression, a number or a date."""

import json
import posixpath
import re
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from configsvc.documents.expressions import parse_expression
from configsvc.documents.yaml.writer import quoted
from configsvc.model.data import as_json, as_text
from configsvc.model.database_url import parse_url
from configsvc.model.definitions import Name
from configsvc.model.problems import BadValue
from configsvc.model.templates import parse_path, parse_template
from configsvc.model.types import typed
from configsvc.model.values import Value
from configsvc.model.variables import RUN_KEYS, Variable
from configsvc.model.vault_targets import split_target
from configsvc.resolve.cel import compile_expression, run
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from fuzz.workspaces import SECRET, finished, snapshot_of

OPERANDS = {"n": 7, "s": "a,b c", "l": ["x", "y"], "j": {"k": [1, 2], "s": "t"}, "b": True}
_GROUP = """variables:
  n: {type: int, default: 7}
  s: {default: "a,b c"}
  l: {type: list, default: [x, y]}
  j: {type: json, default: {k: [1, 2], s: t}}
  b: {type: bool, default: true}
  db.host: {default: h}
  pool-max: {type: decimal, default: 1.5}
  day: {type: date, default: 2026-01-31}
  nothing: {required: false}
  password: {secret: true, default: {env: SECRET}}
"""
_SNAPSHOT = snapshot_of({"schemas/g.yaml": _GROUP.encode()})
_SCOPE = _SNAPSHOT.scope(_SNAPSHOT.group("g"))
_VALUES = {value.variable.key: value for value in finished(select(_SNAPSHOT, Selection("Dev"))).values()}
_VALUES |= {key: Value(Variable(key), "Dev") for key in RUN_KEYS}
_PLAIN_CEL = cel.NewEnv(variables=dict.fromkeys(OPERANDS, cel.Type.DYN), extensions=[ext_strings.ExtStrings()])


def template(data: bytes) -> None:
    """Check that a template's parts survive a round trip, and that any text with its dollars doubled is literal."""
    text = data.decode(errors="replace")
    assert "".join(parse_template(text.replace("$", "$$"), str).parts) == text
    with suppress(BadValue):
        parse_path(text)
    try:
        parts = parse_template(text, str).parts
    except BadValue:
        return
    pieces = (p.replace("$", "$$") if isinstance(p, str) else f"${{{p.key if type(p) is Name else p}}}" for p in parts)
    assert parse_template("".join(pieces), str).parts == parts


def reference(data: bytes) -> None:
    """Check that parsing loses nothing, and that no server could mistake the path for another."""
    text = data.decode(errors="surrogateescape")
    try:
        path, key = split_target(text)
    except BadValue:
        return
    assert f"{path}#{key}".encode() == data
    assert posixpath.normpath(f"/v1/{path}") == f"/v1/{path}"


def expression(data: bytes) -> None:
    """Check that binding names and metering do not change CEL's own result, and that no secret is shown."""
    text = data.decode(errors="replace")
    try:
        parsed = parse_expression(text, _SCOPE)
        ours = run(compile_expression(parsed, _VALUES), parsed, _VALUES)
    except BadValue as failure:
        assert SECRET not in repr(failure.problem)
        if "Syntax error" in str(failure):
            with suppress(RuntimeError, UnicodeDecodeError):
                _PLAIN_CEL.compile(text)
                raise AssertionError("CEL alone parses it.") from None
        return
    try:
        theirs = _PLAIN_CEL.compile(text).eval(data=OPERANDS)
        expected = None if theirs.type() == cel.Type.ERROR else _digits(json.dumps(theirs.plain_value()))
    except (RuntimeError, TypeError, UnicodeDecodeError):
        return
    walks_a_map = re.search(r"map|filter", text) and re.search(r"j|\{", text)  # CEL alone does so in any order.
    assert expected is None or walks_a_map or _digits(as_json(ours)) == expected


def _digits(text: str) -> object:
    """We write the double 5e32 in full, which is the same number but not the same as its binary value."""
    return json.loads(text, parse_float=Decimal)


def number(data: bytes) -> None:
    """Check that a number keeps its digits, and that its exported text reads back as the same number."""
    text = data.decode(errors="replace")
    for kind in ("int", "decimal"):
        for thousands in (None, ",", ".", " "):
            found = _read_back(text, Variable("g.v", type=kind, thousands=thousands))
            if found is not None and "e" not in text.lower():
                assert re.sub(r"\D", "", as_text(found)).strip("0") == re.sub(r"\D", "", text).strip("0")


def date(data: bytes) -> None:
    """Check a date. If there are two lines, the first is the schema's `format`."""
    pattern, _, text = data.decode(errors="replace").rpartition("\n")
    for kind in ("date", "datetime"):
        options = f"type: {kind}" + (f", format: {quoted(pattern)}" if pattern else "")
        group = snapshot_of({"schemas/g.yaml": f"variables: {{v: {{{options}}}}}".encode()}).group("g")
        if not group.problems:
            _read_back(text, group.variables["v"])


def database_url(data: bytes) -> None:
    """Check that the parts' positions are in the text and do not overlap, and that no refusal quotes the URL."""
    text = data.decode(errors="replace")
    try:
        url = parse_url(text)
    except BadValue as failure:
        assert SECRET not in repr(failure.problem)
        return
    spans = sorted((part.start, part.end) for part in url.parts.values())
    assert all(0 <= start < end <= later for (start, end), (later, _) in pairwise([*spans, (len(text), 0)]))


def structure(data: bytes) -> None:
    """Check the parsing of JSON and of lists from text."""
    text = data.decode(errors="surrogateescape")
    for items in ("string", "int", "decimal", "date", "url", "json"):
        _read_back(text, Variable("g.v", type="list", items=items))
    with suppress(BadValue):
        found = typed(text, Variable("g.v", type="json"))
        assert typed(as_json(found), Variable("g.v", type="json")) == found


def _read_back(text: str, variable: Variable) -> object:
    try:
        found = typed(text, variable)
    except BadValue:
        return None
    assert typed(as_text(found), variable._replace(format=None, thousands=None)) == found
    return found
