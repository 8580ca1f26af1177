"""`ctx completion`."""

import click
from click.shell_completion import get_completion_class

from configsvc.cli.shared.output import print_lines


@click.command()
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell completion script for commands, environments, groups and jobs.

    Load it in your shell's start-up file. Use eval "$(ctx completion bash)" for bash, the same form for zsh, or `ctx
    completion fish | source` for fish.

    \b
    Example:
      ctx completion bash
    """
    completer = get_completion_class(shell)
    assert completer is not None
    print_lines([completer(context.find_root().command, {}, "ctx", "_CTX_COMPLETE").source()])
