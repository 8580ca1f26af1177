"""Recognise whether a file, folder or zip is Talend's, Kettle's or Hop's."""

from collections.abc import Collection
from pathlib import Path, PurePosixPath

from configsvc.formats.kettle_hop_settings import is_kettle_properties, mentions_variables
from configsvc.importers import jndi
from configsvc.importers.kettle_hop_flows import HOP_ENDINGS, KETTLE_ENDINGS
from configsvc.importers.source_files import Source, open_source
from configsvc.importers.talend.builds import has_builds
from configsvc.model.problems import Problem, Refusal, Status


def recognise(path: Path, imported: Collection[str]) -> str:
    """Return the engine whose files the source holds. Of several, choose the one that jobs were `imported` from."""
    with open_source(path) as source:
        found = _engines(source)
    if not found:
        message = "It holds no files of Talend, Kettle or Hop."
        hint = "Give a project's folder or a folder of builds. For Talend's implicit-load files, add --engine talend."
        raise Refusal(Problem("nothing-found", message, hint, str(path)))
    chosen = [engine for engine in found if engine in imported] or found
    if len(chosen) > 1:
        message = f"It holds files of {' and '.join(map(str.title, chosen))}."
        hint = f"Verify each in turn, as with --engine {chosen[0]}."
        raise Refusal(Problem("several-engines", message, hint, str(path), status=Status.USAGE))
    return chosen[0]


def _engines(source: Source) -> list[str]:
    names = [PurePosixPath(name).name.lower() for name in source.names]
    signs = {
        "talend": any(name.endswith((".item", "talend.project")) for name in names) or has_builds(source),
        "kettle": any(name.endswith(KETTLE_ENDINGS) or is_kettle_properties(name) for name in names)
        or any(jndi.is_data_sources(source, name) for name in source.names),
        "hop": any(name.endswith((*HOP_ENDINGS, "hop-config.json", "project-config.json")) for name in names),
    }
    if any(signs.values()):
        return [engine for engine, is_there in signs.items() if is_there]
    if any(name.lower().endswith(".json") and mentions_variables(source.head(name)) for name in source.names):
        return ["hop"]
    return ["kettle"] if len(names) == 1 and names[0].endswith(".properties") else []
