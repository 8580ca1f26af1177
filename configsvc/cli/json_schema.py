"""`ctx json-schema`."""

import json

import click

from configsvc.cli.shared.output import print_lines
from configsvc.documents.json_schema import KINDS, json_schema


@click.command("json-schema")
@click.argument("kind", type=click.Choice(KINDS))
def json_schema_command(kind: str) -> None:
    """Print the JSON Schema of one kind of file, for completion in editors.

    \b
    Example:
      ctx json-schema group
    """
    print_lines([json.dumps(json_schema(kind), indent=2)])
