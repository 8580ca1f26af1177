"""`ctx rollout`."""

import click


@click.group()
def rollout() -> None:
    """Schedule a change of values: from a time, for some jobs or customers first, or until a time.

    \b
    Example:
      ctx rollout list
    """
