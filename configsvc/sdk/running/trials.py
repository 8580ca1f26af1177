"""Try every row before any starts. Credentials are created only once all have passed without them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from configsvc.model.problems import Problem, Refusal, Status, refuse_errors
from configsvc.runner.private import remove_folder
from configsvc.runner.tree.record import Tree
from configsvc.sdk.running.starts import MOST_PROBLEMS, Start, Starter

MOST_SECRET_CELLS = 1000
"""Each row's output is searched for all of them."""


def try_rows(
    starter: Starter,
    starts: list[Start],
    found: list[Problem],
    tree: Tree,
    private: Path,
    warn: Callable[[Sequence[Problem]], None],
    mask: bool,
) -> set[str]:
    """Gives the secrets among the rows' cells. Refuses with the problems of all rows, after those already `found`."""
    secret_cells: set[str] = set()
    for leases, tried in ((False, starts), (True, list({start.selection: start for start in starts}.values()))):
        problems = dict.fromkeys(found)
        for start in tried:
            try:
                ready = starter.prepare(start, tree, private / "trial", leases=leases)
                warn(ready.warnings)
                secret_cells.update(ready.secret_cells if mask else ())
            except Refusal as refusal:
                problems |= dict.fromkeys(start.placed(refusal.problems))
                if len(problems) >= MOST_PROBLEMS or refusal.status in (Status.UNREACHABLE, Status.DENIED):
                    break
            finally:
                remove_folder(private / "trial")
        refuse_errors(problems)
        if len(secret_cells) > MOST_SECRET_CELLS:
            message = f"The rows hold more than {MOST_SECRET_CELLS:,} secrets, which is too many to mask."
            raise Refusal(Problem("limit", message, "Split the file.", starts[0].file))
    return secret_cells
