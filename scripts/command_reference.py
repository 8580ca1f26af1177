"""Rewrites docs/commands.md from its heading "Reference" on, from the commands' own help."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from configsvc.cli.main import ctx

PAGE = Path(__file__).resolve().parents[1] / "docs/commands.md"
_HEADING = "\n## Reference\n"
_NOTE = "<!-- scripts/command_reference.py writes the rest of this page from the commands' help. -->"
_EVERYWHERE = {"-C", "--help"}
_FAMILIES = {"Selection options": r"ctx (export|get|explain|run|check)", "Import options": r"ctx import \w+"}
"""The options that all of a family's commands have are listed once, under its title."""

Words = tuple[str, ...]


def commands(command: click.Command = ctx, path: Words = ("ctx",)) -> Iterator[tuple[Words, click.Command]]:
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if (member := command.get_command(context, name)) and not member.hidden:
                yield from commands(member, (*path, name))


def page() -> str:
    leaves = {" ".join(path): command for path, command in commands() if not isinstance(command, click.Group)}
    options = {name: _options(command) for name, command in leaves.items()}
    index = [f"| [`{name}`]({_anchor(name)}) | {_cell(_summary(command))} |" for name, command in leaves.items()]
    parts = [_NOTE, _table("Command | Does", index)]
    for title, pattern in _FAMILIES.items():
        family = [rows for name, rows in options.items() if re.fullmatch(pattern, name)]
        shared = [row for row in family[0] if all(row in rows for rows in family)]
        parts += [f"### {title}", _table("Option | Meaning", shared)]
        for rows in family:
            rows[:] = [f"| [{title.lower()}]({_anchor(title)}) | |", *(row for row in rows if row not in shared)]
    for name, command in leaves.items():
        parts += _description(name, command)
        parts += [_table("Option | Meaning", options[name])] if options[name] else []
    return PAGE.read_text(encoding="utf-8").partition(_HEADING)[0] + _HEADING + "\n" + "\n\n".join(parts) + "\n"


def _summary(command: click.Command) -> str:
    return command.get_short_help_str(limit=1000)


def _description(name: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command, info_name=name)
    yield f"### {name}"
    yield f"`{' '.join([name, *command.collect_usage_pieces(context)])}`"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        title, _, lines = paragraph.removeprefix("\b\n").partition("\n")
        if title.startswith("Example"):
            yield f"```sh\n{textwrap.dedent(lines)}\n```"
        elif paragraph.startswith("\b"):
            yield f"```text\n{title}\n{lines}\n```"
        else:
            yield textwrap.fill(_text(paragraph), 120, break_long_words=False, break_on_hyphens=False)


def _options(command: click.Command) -> list[str]:
    own = [option for option in command.params if isinstance(option, click.Option)]
    records = [option.get_help_record(click.Context(command)) for option in own if _EVERYWHERE.isdisjoint(option.opts)]
    return [f"| {_cell(f'`{flags}`')} | {_cell(text)} |" for flags, text in filter(None, records)]


def _table(header: str, rows: list[str]) -> str:
    return "\n".join([f"| {header} |", "|---|---|", *rows])


def _anchor(heading: str) -> str:
    return "#" + heading.lower().replace(" ", "-")


def _text(text: str) -> str:
    """Help is plain text but for its backticks, so nothing else in it may be taken for Markdown."""
    return re.sub(r"(`[^`]*`)|([*<$\\])", lambda found: found[1] or f"\\{found[2]}", " ".join(text.split()))


def _cell(text: str) -> str:
    return _text(text).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
