"""Import a source into a workspace, which is started if there is none yet."""

from pathlib import Path

from configsvc import formats
from configsvc.importers.flat import Report, Target, import_flat
from configsvc.model.layout import bad_group_name, check_name
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.snapshot import Snapshot
from configsvc.model.vault_targets import split_target
from configsvc.providers import Providers
from configsvc.sdk.edits import Saved, save
from configsvc.workspace.draft import drafting
from configsvc.workspace.folder import Workspace


def import_properties(
    workspace: Workspace, source: Path, target: Target, dry_run: bool = False
) -> tuple[Report, Saved]:
    _check(target)
    file = Providers({}, Path.cwd()).read_file(str(source), expand=False)
    if isinstance(file, Problem):
        raise Refusal(file)
    assignments, warnings = formats.read(file[1], str(source), "properties")
    if not assignments:
        raise Refusal(
            Problem("empty-file", "The file holds no values.", "Check that it is the right one.", str(source))
        )
    with drafting(workspace) as draft:
        known = Snapshot(draft.before).environment_names
        target = target._replace(environment=known.get(target.environment.casefold(), target.environment))
        report = import_flat(draft, assignments, target)
        # A new environment has to exist before the values of its other groups can be set.
        saved = save(
            draft,
            is_to_do=lambda problem: problem.code == "missing-value" and problem.environment not in known.values(),
            dry_run=dry_run,
        )
    return report, saved._replace(warnings=[*warnings, *saved.warnings])


def _check(target: Target) -> None:
    check_name("environment", target.environment)
    check_name("group", target.group)
    if problem := bad_group_name(target.group):
        raise Refusal(problem)
    if target.vault_prefix is not None:
        try:
            split_target(f"{target.vault_prefix.strip('/')}/path#key")
        except BadValue:
            raise Refusal(Problem("bad-value", "The Vault prefix is no path.", "Write it like secret/etl.")) from None
