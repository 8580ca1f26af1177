"""Recognise a value that repeats one which the records of a job tree must leave out.

A job can hand any value on, under any name. So each run notes the texts that are left out, with the reason for each,
and its results and its children's inputs are searched for them.
"""

from collections.abc import Iterable, Mapping, Sequence

from configsvc.model.data import Data, as_text, texts_in
from configsvc.model.passwords import may_name_secret
from configsvc.model.runs import OMISSIONS, OPTED_OUT, PASSWORD, SECRET
from configsvc.model.variables import Variable
from configsvc.resolve.parent_values import Passed
from configsvc.runner.tree.record import RunRecord
from configsvc.runner.tree.secrets import Secrets, secret_texts

_NEVER_PASSWORDS = ("bool", "date", "datetime")


class Unrecorded:
    def __init__(self, texts: Mapping[str, str]) -> None:
        """`texts` has the reason for each text."""
        self.texts = texts
        self._by_reason = {
            reason: Secrets(found) for reason in OMISSIONS if (found := [t for t in texts if texts[t] == reason])
        }

    def reason(self, *forms: Data) -> str | None:
        """Return why a value must be left out, if one of its forms contains one of the texts."""
        return next((reason for reason, texts in self._by_reason.items() if any(map(texts.occur_in, forms))), None)


def unrecorded_texts(node: RunRecord, variables: Iterable[Passed]) -> dict[str, str]:
    """Return the texts that a run knows must be left out, given the variables that it sees."""
    variables = list(variables)
    written = {text: item.omitted for item in variables if item.omitted for text in texts_in(item.value.reveal())}
    return {**node.unrecorded, **written, **dict.fromkeys([*node.secrets, *secret_texts(variables)], SECRET)}


def omission_of_variable(declared: Sequence[Variable], data: Data) -> str | None:
    """Return why a value must be left out because of how its variable is declared or named."""
    if not all(variable.record for variable in declared):
        return OPTED_OUT
    return PASSWORD if any(is_named_as_password(variable, data) for variable in declared) else None


def is_named_as_password(variable: Variable, data: Data) -> bool:
    """Return whether a variable's name suggests a password, and its declaration and value allow one."""
    if variable.type in _NEVER_PASSWORDS or variable.choices or data in (None, ""):
        return False
    text = as_text(data)
    names = {variable.name, variable.exported_name}
    return text.lower() not in ("true", "false") and any(may_name_secret(name, text) for name in names)
