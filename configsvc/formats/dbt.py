"""Write YAML for dbt's `--vars`, without the values that dbt would change.

In a model, `var()` renders a text as a Jinja template. In a properties file it does not, so no escape is right in
both. The texts inside a list or an object are never rendered.
"""

import re

from configsvc.formats import yaml
from configsvc.formats.writing import Writer
from configsvc.model.data import Data
from configsvc.model.problems import BadValue
from configsvc.model.values import Value


def writer() -> Writer:
    return yaml.writer()._replace(data=_data)


def _data(value: Value) -> Data:
    data = value.reveal()
    if not isinstance(data, str) or value.variable.raw:
        return data
    if re.search(r"\{[{%#]", data):
        hint = "If it is meant as one, declare it `raw: true`. Otherwise put it in a list, whose items dbt keeps."
        raise BadValue("unwritable-value", "dbt would run this value as a Jinja template.", hint)
    # A closing delimiter alone also sends the text through Jinja, which normalises its line breaks.
    if re.search(r"[#%}]\}", data) and ("\r" in data or data.endswith("\n")):
        hint = "Use LF alone and none at the end, or declare it `raw: true` to accept that."
        raise BadValue("unwritable-value", "dbt would change the line breaks of this value.", hint)
    return data
