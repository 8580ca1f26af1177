"""Write and read one flat YAML mapping of typed values that means the same in YAML 1.1 and 1.2.

The versions disagree on what unquoted text means, so all text is quoted. So are dates, which 1.2 does not have.
"""

import re
import sys
from datetime import date

import yaml

from configsvc.formats.backslashes import check_quoted_path, quoted_path_lines, with_clear_drive_escape
from configsvc.formats.loading import Findings
from configsvc.formats.writing import Writer
from configsvc.model.data import Data, as_text
from configsvc.model.problems import Problem

_TAG = "tag:yaml.org,2002:"
_PLAIN_KEY = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z][A-Za-z0-9_.-]*")


def writer() -> Writer:
    return Writer(entry, document=lambda entries: "".join(entries) or "{}\n", omits_null=False)


def entry(name: str, data: Data) -> str:
    mapping = yaml.MappingNode(_TAG + "map", [(_key(name), _node(data))], flow_style=False)
    text: str = yaml.serialize(mapping, Dumper=yaml.SafeDumper, allow_unicode=True, width=sys.maxsize)
    return with_clear_drive_escape(text)


def _key(name: str) -> yaml.Node:
    return yaml.ScalarNode(_TAG + "str", name, style=None if _PLAIN_KEY.fullmatch(name) else '"')


def _node(data: Data) -> yaml.Node:
    if isinstance(data, list):
        return yaml.SequenceNode(_TAG + "seq", [_node(item) for item in data], flow_style=True)
    if isinstance(data, dict):
        return yaml.MappingNode(_TAG + "map", [(_key(key), _node(item)) for key, item in data.items()], flow_style=True)
    text = as_text(data)
    if isinstance(data, str | date):
        return yaml.ScalarNode(_TAG + "str", text, style='"')
    kind = "null" if data is None else "bool" if isinstance(data, bool) else "float" if "." in text else "int"
    return yaml.ScalarNode(_TAG + kind, text)


def read(text: str, findings: Findings) -> None:
    from configsvc.documents.value_reader import json_data
    from configsvc.documents.yaml import parser as nodes

    root, problems = nodes.parse(text.encode(), findings.file)
    for problem in problems:
        findings.report(problem)
    if isinstance(root, nodes.Mapping):
        suspects = quoted_path_lines(text)
        for name, node in root.entries.items():
            data = node.text if isinstance(node, nodes.Scalar) and not node.null else json_data(node)
            if root.lines[name] in suspects:
                check_quoted_path(name, data, root.lines[name], findings)
            findings.assign(name, data, root.lines[name])
    elif not (isinstance(root, nodes.Scalar) and root.null):
        hint = "Write `name: value` lines. A `load:` entry can also give another `format`."
        findings.report(Problem("bad-yaml", "Expected one YAML mapping.", hint), root.line)
