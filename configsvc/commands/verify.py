"""Compare the whole workspace with a Talend, Kettle or Hop source, for `ctx verify`. Nothing is written."""

from datetime import UTC, datetime
from pathlib import Path
from zipfile import is_zipfile

from configsvc.commands.import_ import read_source
from configsvc.commands.shared.stores import TIMEOUT
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.report import WriteOptions
from configsvc.importers.sealed_values import SealedValues
from configsvc.importers.source_model import ReadOptions
from configsvc.importers.verify.compare import Comparison
from configsvc.importers.verify.engines import recognise
from configsvc.importers.verify.findings import Verification
from configsvc.importers.writer.imported_json import read_record
from configsvc.model.problems import Problem, Refusal
from configsvc.workspace.folder import Workspace

ENGINES = ("talend", "kettle", "hop")
_MISSING = ("file-missing", "item-missing")


def verify(
    workspace: Workspace, path: Path, reading: ReadOptions, options: WriteOptions, engine: str | None = None
) -> Verification:
    """Read the source as an import would, and compare it. Raises Refusal if there is nothing to compare."""
    snapshot, record = Snapshot(workspace), read_record(workspace.root)
    engine = engine or recognise(path, set(record.engines.values()))
    found, options = read_source(workspace, engine, path, reading, options, TIMEOUT)
    is_one_file = path.is_file() and path.name != "talend.project" and not is_zipfile(path)
    comparison = Comparison(found, snapshot, options, record, SealedValues(reading.environ))
    result = comparison.run(is_one_file, reading.progress)
    # An environment or a job whose file is missing is not in `found` at all.
    result.warnings += (problem._replace(warning=True) for problem in found.to_do if problem.code in _MISSING)
    for environment in snapshot.environment_names.values():
        for rollout in snapshot.rollouts(environment).values():
            if not rollout.schedule.has_ended(datetime.now(UTC)):
                message = f"The values of the rollout {rollout.name} are not compared."
                hint = "The runs that it reaches may get other values than the source gives."
                result.warnings.append(Problem("rollout-not-compared", message, hint, rollout.file, warning=True))
    if not (result.jobs or result.groups or result.differences):
        message = "Nothing could be compared, because no job or group of the source is in these environments."
        raise Refusal(Problem("nothing-compared", message, file=str(path)), *result.warnings)
    return result
