"""`ctx runs`."""

import click


@click.group()
def runs() -> None:
    """See which jobs ran, what each run got, and how it differed from the last success.

    \b
    Example:
      ctx runs --help
    """
