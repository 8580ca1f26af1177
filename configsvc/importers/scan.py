"""Which variables the jobs of a source use, whichever product they are for."""

from pathlib import Path

from configsvc.importers.engine_flows import HOP_ENDINGS, KETTLE_ENDINGS, Flow, is_engines_own, read_flows
from configsvc.importers.scan_talend import talend_usages
from configsvc.importers.scan_usage import Usage
from configsvc.importers.sources import open_source
from configsvc.model.progress import Progress


def scan_source(path: Path, progress: Progress) -> list[Usage]:
    with open_source(path, beside=[f"{path.stem}.properties"]) as source:
        flows = [flow for endings in (KETTLE_ENDINGS, HOP_ENDINGS) for flow in read_flows(source, endings, progress)]
        return [*talend_usages(source, progress), *map(_usage, flows)]


def _usage(flow: Flow) -> Usage:
    needs = [*flow.parameters, *(name for name in flow.needs if not is_engines_own(name))]
    own = set(flow.parameters) if flow.file.lower().endswith(KETTLE_ENDINGS) else set()
    return Usage(flow.name, flow.file, needs, None if flow.runs_unknown else flow.may_use, own, set(flow.parameters))
