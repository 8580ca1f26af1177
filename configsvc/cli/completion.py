"""`ctx completion`."""

import click
from click.shell_completion import get_completion_class

from configsvc.cli.shared.output import print_lines


@click.command()
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, environments, groups and jobs.

    Load it from your shell's start-up file: eval "$(ctx completion bash)", the same for zsh,
    or `ctx completion fish | source`.

    \b
    Example:
      ctx completion bash
    """
    completer = get_completion_class(shell)
    assert completer is not None
    print_lines([completer(context.find_root().command, {}, "ctx", "_CTX_COMPLETE").source()])
