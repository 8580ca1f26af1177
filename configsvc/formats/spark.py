"""Write and read the file that `spark-submit --properties-file` takes.

Spark drops a name that does not start with `spark.`, so such a name gets `spark.ctx.` in front. Spark shows every
property in its UI and event logs unless `spark.redaction.regex` matches it, so the secrets' names are added to that.
"""

import re
from collections.abc import Mapping

from configsvc.formats import properties
from configsvc.formats.loading import Findings
from configsvc.formats.writing import WriteOptions, Writer, cannot_carry, problem_for, rendered_entries
from configsvc.model.data import Data, as_text
from configsvc.model.problems import Refusal
from configsvc.model.values import Value

_NAMESPACE = "spark.ctx."
_REDACTION = "spark.redaction.regex"
_DEFAULT_REDACTION = "(?i)secret|password|token|access[.]?key"
_REDACTION_COMMENT = "# The next line hides the secrets in Spark's UI and logs.\n"
_JAVA_OPTIONS = (".extraJavaOptions", ".defaultJavaOptions")
_TRIMMED = "".join(chr(code) for code in range(ord(" ") + 1) if chr(code) not in "\r\n")


def document(values: Mapping[str, Value], options: WriteOptions) -> str:
    entries = rendered_entries(Writer(_entry, _name), values, options)
    secrets = {name: value for name, value, _ in entries if value.secret}
    if in_arguments := [value for name, value in secrets.items() if name.endswith(_JAVA_OPTIONS)]:
        what = "a secret in Java options, which become process arguments"
        problem = cannot_carry("spark", what, "a property of its own for the secret").problem
        raise Refusal(*(problem_for(value, problem) for value in in_arguments))
    text = "".join(entry for _, _, entry in entries)
    if not secrets:
        return text
    own = next((as_text(value.reveal()) for name, value, _ in entries if name == _REDACTION), _DEFAULT_REDACTION)
    return text + _REDACTION_COMMENT + _entry(_REDACTION, f"(?:{own})|^(?:{'|'.join(map(re.escape, secrets))})$")


def _entry(name: str, data: Data) -> str:
    text = as_text(data)
    if text != text.strip(_TRIMMED):
        raise cannot_carry("spark", "a space or a control character at either end, which Spark trims")
    return properties.writer().entry(name, text)


def _name(name: str) -> str:
    return name if name.startswith("spark.") else _NAMESPACE + name


def read(text: str, findings: Findings) -> None:
    def own_name(found: re.Match[str]) -> str:
        return found[0] if findings.is_variable(found[0]) else found[1]

    text = re.sub(f"{re.escape(_REDACTION_COMMENT + _REDACTION)}=.*", "\n", text)
    text = re.sub(r"(?m)(?<![\\ \t])[ \t]++$", "", text)  # Spark trims each value.
    properties.read(re.sub(rf"(?m)^{re.escape(_NAMESPACE)}([^\s=:]+)", own_name, text), findings)
