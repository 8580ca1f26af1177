"""`ctx status`."""

import click

from configsvc.cli.shared.invocation import stores
from configsvc.cli.shared.options import format_option, store_options
from configsvc.cli.shared.output import print_json, print_lines, print_problems, print_table, printable
from configsvc.commands.push import refuse_second_store
from configsvc.commands.status import status as read_status
from configsvc.model.data import Data
from configsvc.model.problems import Refusal

_NEXT_STEP = {
    (False, False): "Nothing to push or pull.",
    (True, False): "A push is due: ctx push -m MESSAGE",
    (False, True): "A pull is due: ctx pull",
    (True, True): "A pull is due, and then a push: ctx pull",
}


@click.command()
@store_options
@format_option("table", "json")
def status(output: str) -> None:
    """Compare the files with the store, and show whether you need to push or pull.

    \b
    Example:
      ctx status
    """
    found = read_status(stores().files(), stores().open(any_lock=True))
    head = found.head
    print_problems(found.warnings)
    next_step = _NEXT_STEP[found.push_due, found.pull_due]
    try:
        refuse_second_store(stores())
    except Refusal as refusal:
        print_problems([problem._replace(warning=True) for problem in refusal.problems])
        next_step = "A push would be refused: the files are from another store or project."
    if output == "json":
        place: dict[str, Data] = {"store": stores().location, "project": stores().project}
        fields: dict[str, Data] = {
            "push_due": found.push_due,
            "pull_due": found.pull_due,
            "requests": list(found.requests),
        }
        files: list[Data] = [file._asdict() for file in found.files]
        print_json(place | {"base": found.base, "head": head.number if head else None, "files": files} | fields)
        return
    lines = [
        f"Store: {stores().location}, project {stores().project}",
        f"Base:  {f'revision {found.base}' if found.base else 'none'}",
        f"Head:  {f'revision {head.number} by {head.author}: {head.subject}' if head else 'nothing is published'}",
        "",
    ]
    print_lines(map(printable, lines))
    if found.files:
        print_table(["File", "Here", "In the store"], ([cell or "" for cell in file] for file in found.files))
        print_lines([""])
    waiting = [
        f"Change request {id} was pushed from these files and is waiting: ctx change show {id}" for id in found.requests
    ]
    print_lines([*waiting, "If they were edited since, push again." if waiting and not found.pull_due else next_step])
