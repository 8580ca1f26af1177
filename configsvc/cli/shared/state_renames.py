"""The arguments that name a rename, for `ctx rename cancel` and `ctx state move`."""

from collections.abc import Callable

import click

from configsvc.cli.shared.options import name_option
from configsvc.model.state_renames import KINDS


def rename_arguments(command: Callable[..., None]) -> Callable[..., None]:
    command = name_option("--job", "job", "The job whose variable or instance it is.")(command)
    command = click.argument("old")(click.argument("new")(command))
    return click.argument("kind", type=click.Choice(KINDS), metavar="KIND")(command)
