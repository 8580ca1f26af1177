"""Parse a properties file as Kettle does, which is always in ISO-8859-1."""

from configsvc.formats import registry as formats
from configsvc.importers.kettle_hop_variables import Setting
from configsvc.model.encoding import unicode_encoding
from configsvc.model.problems import Problem
from configsvc.model.text import is_garbled


def parse_settings(content: bytes, file: str, warnings: list[Problem]) -> dict[str, Setting]:
    """Return the file's settings, and warn where its encoding changes the values."""
    encoding = unicode_encoding(content)
    if encoding.codec != "utf-8":
        warnings.append(Problem("encoding", "Kettle cannot read UTF-16, so it has none of these values.", file=file))
    else:
        if encoding.mark:
            message = "Kettle reads the byte-order mark as part of the first line. It is ignored here."
            warnings.append(Problem("encoding", message, file=file, line=1))
        # Kettle reads ISO-8859-1 whatever the file was saved as, and its jobs are to get what they got before.
        content = content.removeprefix(encoding.mark).decode("latin-1").encode()
    assignments, problems = formats.read(content, file, "properties")
    warnings += problems
    settings = {item.name: Setting(item.value, file, item.origin.line) for item in assignments}
    for setting in settings.values():
        if is_garbled(setting.reveal()):
            message = "The value is saved as UTF-8, which Kettle garbles. It is imported as Kettle reads it."
            warnings.append(Problem("encoding", message, "Correct it with `ctx set`.", file, setting.line))
    return settings
