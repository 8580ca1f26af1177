"""Validate every row of `ctx run --each` before any of them starts."""

from collections.abc import Callable, Sequence
from pathlib import Path

from configsvc.commands.run.start import MAX_PROBLEMS, Start, Starter
from configsvc.model.problems import Problem, Refusal, Status, refuse_errors
from configsvc.runner.private_folder import remove_folder
from configsvc.runner.tree.record import Tree

_MAX_SECRET_CELLS = 1000
"""The output of each row is searched for all of these secrets, so their number is limited."""


def validate_rows(
    starter: Starter,
    starts: list[Start],
    found: list[Problem],
    tree: Tree,
    private: Path,
    warn: Callable[[Sequence[Problem]], None],
    mask: bool,
) -> set[str]:
    """Validate every row, and return the secrets in their cells. Raise Refusal with `found` and all rows' problems.

    Credentials are created only after every row has passed without them.
    """
    secret_cells: set[str] = set()
    for leases, tried in ((False, starts), (True, list({start.selection: start for start in starts}.values()))):
        problems = dict.fromkeys(found)
        for start in tried:
            try:
                ready = starter.prepare(start, tree, private / "trial", leases=leases)
                warn(ready.warnings)
                secret_cells.update(ready.secret_cells if mask else ())
            except Refusal as refusal:
                problems |= dict.fromkeys(start.located(refusal.problems))
                if len(problems) >= MAX_PROBLEMS or refusal.status in (Status.UNREACHABLE, Status.DENIED):
                    break
            finally:
                remove_folder(private / "trial")
        refuse_errors(problems)
        if len(secret_cells) > _MAX_SECRET_CELLS:
            message = f"The rows hold more than {_MAX_SECRET_CELLS:,} secrets, which is too many to mask."
            raise Refusal(Problem("limit", message, "Split the file.", starts[0].file))
    return secret_cells
