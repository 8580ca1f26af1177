"""Deliver a context to kitchen, pan and Spoon: a private kettle.properties, plus `-param` for each declared parameter.

Both are needed: a declared parameter hides kettle.properties, and Kettle silently drops an undeclared `-param`.
Spoon takes no `-param`.
"""

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from configsvc.formats import properties
from configsvc.formats.kettle_hop_substitution import escaped
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Problem, Refusal, suggest
from configsvc.runner.delivery import Job, Launch
from configsvc.runner.kettle_hop_flows import FlowValues, discarded_settings, job_names, read_flow
from configsvc.runner.launchers import (
    is_batch_file,
    launcher_name,
    launcher_of,
    link_entries,
    read,
    refuse_odd_folder,
    script_properties,
    system_properties,
    write,
)

_FILE = re.compile(r"(?:--?|/)file(?:[=:](.*))?", re.IGNORECASE | re.DOTALL)
_PARAMETER = re.compile(r"(?:--?|/)param(?:[=:]([^=]*)(=.*)?)?", re.IGNORECASE | re.DOTALL)
_PROPERTIES = "kettle.properties"
_SPOON_SETTINGS = (".spoonrc", ".languageChoice", "shared.xml", "repositories.xml")
_LOADER = "org/pentaho/di/core/util/EnvUtil.class"


def identify(command: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    file = _file_option(command)[1]
    return job_names(str(file)) if file else ()


def deliver(job: Job, options: WriteOptions) -> Launch:
    refuse_odd_folder(job.private, r"\s", "Kettle's launcher")
    launcher = launcher_of(job.command, job.environ)
    for own in (launcher.with_name(_PROPERTIES), launcher.resolve().with_name(_PROPERTIES)):
        if own.exists():
            message = "Kettle would read this file in its install folder, and none of the context."
            raise Refusal(
                Problem("overriding-file", message, "Move it to ~/.kettle/, where ctx reads its entries.", str(own))
            )
    place, file = _file_option(job.command)
    flow, values = read_flow(file) if file else None, FlowValues("kettle", job, options)
    is_spoon = _is_spoon(job.command)
    java = system_properties(job.environ, "OPT", "PENTAHO_DI_JAVA_OPTIONS")
    home = job.environ.get("KETTLE_HOME") or java.get("KETTLE_HOME", ("",))[0] or job.environ.get("HOME") or Path.home()
    # Kettle runs in its install folder, so that is where a relative home starts.
    user_folder, ours = launcher.parent / home / ".kettle", job.private / ".kettle"
    entries = _read_user_properties(user_folder / _PROPERTIES)

    fixed, environ = _launcher_properties(launcher, values)
    arguments = [f"-file={file}"] if file else []
    if is_spoon or not flow:
        values.refuse_properties(fixed | java)
        values.offer_to_gui(flow)
        values.warnings += (discarded_settings(user_folder / _PROPERTIES, "your own properties"),)
        environ["SPOON_CONSOLE"] = "1"  # Otherwise Spoon.bat returns at once, which would end the run.
    else:
        values.check_flows(flow, entries)
        values.refuse_properties({name: found for name, found in (fixed | java).items() if name not in flow.parameters})
        _check_param_options(job.command, list(flow.parameters), values, flow.file)
        arguments += [f"-param:{values.argument(name)}" for name in flow.parameters if values.texts.get(name)]
    texts = _escape_for_loading(launcher.resolve().parent, values)
    if values.problems:
        raise Refusal(*values.problems)

    entry, content = properties.writer().entry, {**entries, **texts}
    write(ours / _PROPERTIES, "".join(entry(name, text) for name, text in content.items() if text is not None).encode())
    (_link_spoon_settings if is_spoon else link_entries)(user_folder, ours)
    command = (*job.command[: place.start], *arguments, *job.command[place.stop :])
    if is_batch_file(launcher):
        command = tuple(map(_for_batch_file, command))
    return Launch(command, {**job.environ, **environ, "KETTLE_HOME": str(job.private)}, values.warnings)


def _is_spoon(command: Sequence[str]) -> bool:
    """Return whether the command starts the GUI. With -main, Spoon's script starts kitchen or pan."""
    return launcher_name(command) in ("spoon", "spoonconsole") and "-main" not in command


def _link_spoon_settings(user_folder: Path, ours: Path) -> None:
    """Let Spoon save its settings in the user's folder, even those that it has never saved.

    Its cache of SQL statements stays private, since variables have been expanded in them.
    """
    link_entries(user_folder, ours, skip={path.name for path in user_folder.glob("db.cache*")})
    for name in _SPOON_SETTINGS:
        with suppress(OSError):  # It is linked already, or Windows allows no links.
            user_folder.mkdir(0o700, parents=True, exist_ok=True)
            (ours / name).symlink_to(user_folder / name)


def _for_batch_file(word: str) -> str:
    """Add a trailing space to an option that Spoon.bat would split at = , or ; if it were not quoted.

    Windows quotes an argument that contains a space, and Kettle trims its options.
    """
    return f"{word} " if re.match(r"[-/].*[=,;&]", word) else word


def _launcher_properties(launcher: Path, values: FlowValues) -> tuple[dict[str, tuple[str, str]], dict[str, str]]:
    """Return the launchers' -D options, which override kettle.properties, and the OS variables that set some of them.

    Spoon's script has several such as -DKETTLE_JNDI_ROOT=$KETTLE_JNDI_ROOT, which win even when they are empty.
    """
    spoon = launcher.resolve().with_name("Spoon.bat" if is_batch_file(launcher) else "spoon.sh")
    fixed = {
        name: found for path in (launcher, spoon) if path.is_file() for name, found in script_properties(path).items()
    }
    environ = {
        name: text or ""
        for name, text in values.texts.items()
        if name in fixed and name != "KETTLE_HOME" and fixed[name][0] in (f"${name}", f"${{{name}}}", f"%{name}%")
        if not text or (values.is_plain(name) and " " not in text)
    }
    return {name: found for name, found in fixed.items() if name not in environ}, environ


def _escape_for_loading(install: Path, values: FlowValues) -> dict[str, str | None]:
    """Return the texts for kettle.properties, escaped once more if this Kettle substitutes while loading the file."""
    substitutes = _substitutes_on_load(install)
    if substitutes is None:
        message = "Kettle would expand its ${...}, $[...] or %%...%%, and the escape for that depends on the release."
        hint = "Give the kitchen or pan of Kettle's install folder, so that ctx finds lib/kettle-core-*.jar beside it."
        for name in sorted(values.escaped):
            values.refuse(name, "unwritable-value", message, hint)
    return {name: escaped(text) if text and substitutes else text for name, text in values.texts.items()}


def _substitutes_on_load(install: Path) -> bool | None:
    """Return whether Kettle substitutes variables in kettle.properties, judging by the class that loads the file.

    Return None if the class is not found, or if several jars disagree.
    """
    answers = set()
    for path in install.glob("lib/kettle-core*.jar"):
        try:
            with zipfile.ZipFile(path) as jar, jar.open(_LOADER) as loader:
                answers.add(b"environmentSubstitute" in loader.read(2**20))
        except (OSError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            continue
    return answers.pop() if len(answers) == 1 else None


def _file_option(command: Sequence[str]) -> tuple[range, Path | None]:
    """Return the positions of the -file option's words, and the file's absolute path. Only Spoon needs none."""
    for at, word in enumerate(command):
        if found := _FILE.fullmatch(word):
            name = found[1] or "".join(command[at + 1 : at + 2])
            return range(at, at + (1 if found[1] else 2)), Path(name.removeprefix("file://")).absolute()
    if _is_spoon(command):
        return range(len(command), len(command)), None
    message = "The command has no -file, so ctx cannot see which parameters are declared."
    raise Refusal(Problem("unknown-launcher", message, "Give -file=JOB.kjb. Export a repository job to a file first."))


def _check_param_options(command: Sequence[str], declared: list[str], values: FlowValues, file: Path) -> None:
    """Report each -param of the command that is malformed, undeclared, or overrides a value of the context."""
    for found in filter(None, map(_PARAMETER.fullmatch, command)):
        if not found[2]:
            message = "A -param has no =, so Kettle would ignore the options after it."
            values.problems.append(Problem("bad-argument", message, "Write it as one argument: -param:NAME=VALUE."))
        elif found[1] in values.values:
            values.refuse_argument(found[1], "-param")
        elif found[1] not in declared:
            message = f"It declares no parameter {found[1]}, so Kettle would drop the command's -param."
            values.problems.append(Problem("bad-argument", message, suggest(found[1], declared), str(file)))


def _read_user_properties(file: Path) -> dict[str, str]:
    """Read the user's own kettle.properties as Kettle does, in ISO-8859-1."""
    if not file.exists():
        return {}
    import javaproperties

    try:
        return javaproperties.loads(read(file, 2**20))
    except javaproperties.InvalidUEscapeError:
        hint = "Double each literal backslash, such as those in a Windows path."
        raise Refusal(Problem("bad-line", "Expected four hexadecimal digits after \\u.", hint, str(file))) from None
