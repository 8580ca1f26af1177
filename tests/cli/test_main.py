"""The command group, and the layout that lets a reader find a command from its name."""

import pkgutil

import click
import pytest

from configsvc import cli
from configsvc.cli.main import COMMANDS, ctx


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_is_in_the_module_with_its_name(name):
    command = ctx.get_command(click.Context(ctx), name)

    assert command.callback.__module__.startswith(f"configsvc.cli.{name.replace('-', '_')}")


def test_helpers_are_not_among_the_commands():
    modules = {f"configsvc.cli.{module.name}" for module in pkgutil.iter_modules(cli.__path__)}
    commands = {ctx.get_command(click.Context(ctx), name).callback.__module__ for name in COMMANDS}

    assert modules - commands == {"configsvc.cli.main", "configsvc.cli.shared"}
