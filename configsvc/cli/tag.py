"""`ctx tag`."""

import click

from configsvc.cli.shared.invocation import author, stores
from configsvc.cli.shared.options import format_option, store_options
from configsvc.cli.shared.output import local_time, print_json, print_table, say
from configsvc.store import wire


@click.command()
@click.argument("name", required=False)
@click.argument("revision", default="head")
@store_options
@format_option("table", "json")
def tag(name: str | None, revision: str, output: str) -> None:
    """Give a revision a permanent name. The default revision is the latest. Without a name, list the tags.

    \b
    Example:
      ctx tag year-end 1
    """
    found = stores()
    if name is None:
        tags = found.store.tags()
    else:
        tags = [found.store.tag(name, str(found.revision(revision).number), author())]
    if output == "json":
        print_json(wire.to_json(wire.Tags(tags)))
    elif name is not None:
        say(f"{name} is revision {tags[0].revision}.")
    elif tags:
        print_table(
            ("Tag", "Revision", "Time", "Author"),
            [(t.name, str(t.revision), local_time(t.time), t.author) for t in tags],
        )
    else:
        say("There are no tags.")
