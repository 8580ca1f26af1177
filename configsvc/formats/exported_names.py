"""Map the names in a loaded file back to the variables that an export wrote under those names."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from configsvc.model.problems import BadValue
from configsvc.model.variables import Variable


def exported_names(
    variables: Mapping[str, Variable], as_os_names: bool, capitals: bool, prefix: str = ""
) -> dict[str, str]:
    """Map each name that an export could have written to its variable's name.

    A name that two variables share maps to neither, except that a plain name takes priority over a `group.name`.
    """
    result: dict[str, str] = {}
    for is_qualified in (True, False):
        pairs = set()
        for name in (name for name, v in variables.items() if (name in (v.key, v.qualified_name)) == is_qualified):
            written = re.sub(r"[.-]", "_", prefix + name) if as_os_names else prefix + name
            pairs |= {(written, name), (written.upper() if capitals else written, name)}
        counts = Counter(written for written, _ in pairs)
        result |= {written: name if counts[written] == 1 else "" for written, name in pairs}
    return {written: name for written, name in result.items() if name and (prefix or written not in variables)}


def refuse_prefixed(names: Collection[str], variables: Mapping[str, Variable], as_os_names: bool) -> None:
    """Refuse a file whose names are all variables with a common prefix, since it is unclear whether they are meant."""
    known = {*variables, *exported_names(variables, as_os_names, capitals=True)}
    if len(names) < 2 or not known or not known.isdisjoint(names):
        return
    first = min(names)
    for length in range(max(len(first) - max(map(len, known)), 1), len(first)):
        prefix = first[:length]
        if all(name.startswith(prefix) and name[length:] in known for name in names):
            message = f'Every name in the file has the prefix "{prefix}", so none of its values would be used.'
            raise BadValue("prefixed-names", message, "Remove the prefix from the names, or export without --prefix.")
