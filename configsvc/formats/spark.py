"""Write and read the file that `spark-submit --properties-file` takes.

Spark drops a name that does not start with `spark.`, so such a name gets `spark.ctx.` in front. Spark shows every
property in its UI and event logs unless `spark.redaction.regex` matches it, so the secrets' names are added to that.
"""

import re

from configsvc.formats import properties
from configsvc.formats.loading import Findings
from configsvc.formats.writing import Writer, cannot_carry
from configsvc.model.data import Data, as_text
from configsvc.model.values import Value

_NAMESPACE = "spark.ctx."
_REDACTION = "spark.redaction.regex"
_DEFAULT_REDACTION = "(?i)secret|password|token|access[.]?key"
_REDACTION_COMMENT = "# The next line hides the secrets in Spark's UI and logs.\n"
_TRIMMED = "".join(chr(code) for code in range(ord(" ") + 1) if chr(code) not in "\r\n")


class _Document:
    """Collects the secrets' names while the entries are written."""

    def __init__(self) -> None:
        self._is_secret = False
        self._secrets: list[str] = []
        self._redaction = _DEFAULT_REDACTION

    def data(self, value: Value) -> Data:
        self._is_secret = value.secret
        return value.reveal()

    def entry(self, name: str, data: Data) -> str:
        text = as_text(data)
        if text != text.strip(_TRIMMED):
            raise cannot_carry("spark", "a space or a control character at either end, which Spark trims")
        if self._is_secret:
            if name.endswith((".extraJavaOptions", ".defaultJavaOptions")):
                what = "a secret in Java options, which become process arguments"
                raise cannot_carry("spark", what, "a property of its own for the secret")
            self._secrets.append(name)
        if name == _REDACTION:
            self._redaction = text
        return properties.writer().entry(name, text)

    def document(self, entries: list[str]) -> str:
        if not self._secrets:
            return "".join(entries)
        pattern = f"(?:{self._redaction})|^(?:{'|'.join(map(re.escape, self._secrets))})$"
        return "".join([*entries, _REDACTION_COMMENT, properties.writer().entry(_REDACTION, pattern)])


def writer() -> Writer:
    document = _Document()
    return Writer(document.entry, _name, document.document, data=document.data)


def _name(name: str) -> str:
    return name if name.startswith("spark.") else _NAMESPACE + name


def read(text: str, findings: Findings) -> None:
    def own_name(found: re.Match[str]) -> str:
        return found[0] if findings.is_variable(found[0]) else found[1]

    text = re.sub(f"{re.escape(_REDACTION_COMMENT + _REDACTION)}=.*", "\n", text)
    properties.read(re.sub(rf"(?m)^{re.escape(_NAMESPACE)}([^\s=:]+)", own_name, text), findings)
