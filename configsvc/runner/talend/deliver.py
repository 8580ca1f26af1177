"""Deliver contexts to a built Talend job and its children, in a private folder at the front of their class path.

A value that the job would misread, expose or override is refused.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise

from configsvc.formats.talend import properties
from configsvc.formats.talend.values import JAVA_BITS, JAVA_DECIMAL, java_text
from configsvc.formats.writing import WriteOptions, problem_for, render
from configsvc.model.problems import Problem, Refusal
from configsvc.model.values import Context, Value
from configsvc.runner.delivery import Job, Launch
from configsvc.runner.launchers import refuse_odd_folder, write
from configsvc.runner.talend import class_files
from configsvc.runner.talend.build import BuiltJob, Launcher, read_build, read_launcher, refusing_damage
from configsvc.runner.talend.child_jobs import passed_as_null, passed_in_arguments, passes_on
from configsvc.runner.talend.implicit_load import OS_VARIABLE, VARIABLE, ImplicitLoads, Texts

_PASSWORD_KEY = b"Talend-K"
"""The key with which Talend up to 7.2 encrypts passwords. It is the same in every installation."""
_JAVA_PATTERNS = {
    **dict.fromkeys(("Float", "Double", "BigDecimal"), JAVA_DECIMAL),
    **dict.fromkeys(JAVA_BITS, r"[-+]?\d{1,19}"),
    "Boolean": "(?i:true|false)|0|1",
    "Character": r"[\0-\uffff]?",
    "Date": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|.+;.+",
}
_LARGEST = {"Float": 3.4028235e38, "Double": sys.float_info.max}
_PARAMETER = re.compile(r"--context_param[ =]([^=]*)=(.*)", re.DOTALL)
# Matches text that every launcher, locale and version of Talend passes on unchanged.
_SAFE_ARGUMENT = re.compile(r"[\w.,:/@+=-]{0,4096}", re.ASCII)


def _would_decrypt(job: BuiltJob, name: str, text: str) -> bool:
    """Return whether a job built with Talend 7.2 or earlier would garble this password.

    Such a job tries to decrypt each password in its context file, and its ciphertext is plain hexadecimal. So one in
    256 of the passwords that consist of 16, 32, 48... hexadecimal digits decrypts to nonsense without an error.
    """
    if not (job.decrypts_hex and re.fullmatch("(?:[0-9a-fA-F]{16})+", text)):
        return False
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    try:
        from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
    except ImportError:  # The client may have a cryptography before 43.
        TripleDES = algorithms.TripleDES  # type: ignore[misc,unused-ignore]

    # DES is triple DES with three equal keys.
    last = Cipher(TripleDES(_PASSWORD_KEY * 3), modes.ECB()).decryptor().update(bytes.fromhex(text[-16:]))
    return last[-1] > 0 and last.endswith(last[-1:] * last[-1]) and name in _password_variables(job)


def _password_variables(job: BuiltJob) -> set[str]:
    """Return the names of the job's variables of type Password."""
    return {
        code.member(field).name
        for code in job.classes
        if "decryptPassword" in code.texts
        for method in code.methods
        for (call, routine), (store, field) in pairwise(code.instructions(method))
        if (call, store) == (class_files.INVOKESTATIC, class_files.PUTFIELD)
        and code.member(routine).name == "decryptPassword"
    }


def identify(command: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    return read_launcher(command, environ).job.candidates


def deliver(job: Job, options: WriteOptions) -> Launch:
    refuse_odd_folder(job.private, f'["{os.pathsep}]|[^ -~]', "Java")
    launcher = read_launcher(job.command, job.environ)
    built = read_build(launcher)
    contexts = [job.context, *(_child_context(job, child) for child in built[1:])]
    values = [{options.adjusted(name): value for name, value in context.values.items()} for context in contexts]
    for context in contexts:
        render(properties.writer()._replace(data=Value.reveal), context.values, options)
    tree = [(one, _texts(one, named)) for one, named in zip(built, values, strict=True)]
    with refusing_damage(launcher.file):
        loads = ImplicitLoads(tree, launcher.folder, job.environ)
        redirects = loads.redirect(job.private / "loads")
        redirected = [
            {
                term.text: path
                for term, path in redirects.items()
                if term.kind == VARIABLE and loads.needs_redirect(one, term)
            }
            for one in built
        ]
        problems = [p for each in zip(built, values, redirected, strict=True) for p in _value_problems(*each, launcher)]
        problems += [p for one, named in zip(built, values, strict=True) for p in _exposed_secrets(one, named)]
        if problems:
            raise Refusal(*problems)
        empty = _empty_passwords(launcher, built, values)
    arguments, warnings = _override_launcher_arguments(
        launcher, values[0], redirected[0], passed_as_null(built[0], built)
    )

    classes, writer = job.private / "classes", properties.writer()
    environments = _environments(launcher, built, job.context.environment)
    for (one, texts), paths in zip(tree, redirected, strict=True):
        given = {**texts, **paths, **dict.fromkeys(passed_as_null(one, built))}
        content = "".join(writer.entry(name, text) for name, text in given.items() if text is not None).encode()
        for environment in environments:
            write(classes / one.id.package / "contexts" / f"{environment}.properties", content)
    environ = {**job.environ, **{term.text: path for term, path in redirects.items() if term.kind == OS_VARIABLE}}
    # This option goes first, so that it also precedes the folder of an enclosing run.
    option = f"-Xbootclasspath/a:{classes}"
    quoted = f'"{option}"' if re.search("[ ']", option) else option
    environ["JAVA_TOOL_OPTIONS"] = f"{quoted} {environ.get('JAVA_TOOL_OPTIONS', '')}".rstrip()
    inherited = (warning for context in contexts[1:] for warning in context.warnings)
    return Launch((*job.command, *arguments, *empty), environ, (*warnings, *inherited))


def _child_context(job: Job, child: BuiltJob) -> Context:
    for name in child.id.candidates:
        try:
            return job.context_of(name)
        except Refusal as refusal:
            if any(problem.code != "unknown-job" for problem in refusal.problems):
                raise
    if not child.variables:
        return Context(job.context.environment, {})
    message = f'The child job "{child.id.name}" is not in the configuration, and would run on its built-in values.'
    hint = f"Declare it in schemas/jobs/{child.id.name}.yaml, or import the build with `ctx import talend`."
    raise Refusal(Problem("unknown-child", message, hint))


def _text(value: Value) -> str | None:
    return None if value.reveal() is None else java_text("talend-properties", value.reveal())


def _texts(job: BuiltJob, values: Mapping[str, Value]) -> Texts:
    """Return the values as text. A Date keeps its time zone, since the job's JVM may use a different one."""
    zoned = {
        name: f"yyyy-MM-dd HH:mm:ssXXX;{moment.astimezone(UTC).isoformat(' ')}"
        for name, value in values.items()
        if job.variables.get(name) == "Date" and isinstance(moment := value.reveal(), datetime) and moment.tzinfo
    }
    return {name: _text(value) for name, value in values.items()} | zoned


def _value_problems(
    job: BuiltJob, values: Mapping[str, Value], redirected: Mapping[str, str], launcher: Launcher
) -> Iterator[Problem]:
    """Yield a problem for each variable that is missing, or whose value the job would misread."""
    if missing := sorted(job.variables.keys() - values.keys() - redirected.keys()):
        message = f'The built job "{job.id.name}" has {", ".join(missing)}, which its context lacks.'
        hint = "Add each to the job's schema, with `required: false` if null is intended. Names are case-sensitive."
        yield Problem("missing-variable", message, hint, launcher.file)
    for name, kind in job.variables.items():
        if name not in values:
            continue
        if (text := _text(values[name])) is None:
            # Builds that check for null before they convert a value do so with this method.
            if kind == "Character" and not any("getStringValue" in code.texts for code in job.classes):
                message = f'The built job "{job.id.name}" takes it as a Java Character, and would fail on null.'
                hint = "Give it a value, or build the job with Talend 8."
                yield problem_for(values[name], Problem("wrong-java-type", message, hint))
        elif _would_decrypt(job, name, text):
            message = f'The built job "{job.id.name}" would take it for an encrypted password, and decrypt it.'
            hint = "Refer to the real password. If this is it, change it, or build the job with Talend 7.3 or later."
            yield problem_for(values[name], Problem("unwritable-value", message, hint))
        elif not _fits_java_type(kind, text):
            message = f'The built job "{job.id.name}" takes it as a Java {kind}, and would not read this value as one.'
            yield problem_for(
                values[name], Problem("wrong-java-type", message, "Correct the value, or its type in the job.")
            )


def _fits_java_type(kind: str, text: str) -> bool:
    if kind in _JAVA_PATTERNS and not re.fullmatch(_JAVA_PATTERNS[kind], text, re.ASCII):
        return False
    if kind == "Date" and ";" not in text:
        try:
            datetime.fromisoformat(text)
        except ValueError:  # Java would carry a 13th month over into the next year.
            return False
    if kind in _LARGEST:
        return abs(float(text)) <= _LARGEST[kind]
    return kind not in JAVA_BITS or -(bound := 2 ** (JAVA_BITS[kind] - 1)) <= int(text) < bound


def _exposed_secrets(job: BuiltJob, values: Mapping[str, Value]) -> Iterator[Problem]:
    """Yield a problem for each secret that the job would put on a child's command line."""
    secrets = {name for name, value in values.items() if value.secret and _text(value)}
    for name in sorted(secrets & passed_in_arguments(job) if secrets and job.children else ()):
        message = (
            f'"{job.id.name}" would pass this secret to an independent child in arguments, which all users can see.'
        )
        hint = 'Build it without that parameter or "Transmit whole context": ctx gives the child its own context.'
        yield problem_for(values[name], Problem("secret-in-arguments", message, hint))


def _empty_passwords(launcher: Launcher, built: list[BuiltJob], values: Sequence[Mapping[str, Value]]) -> list[str]:
    """Return the arguments that keep empty passwords empty. A job reads an empty Password in its file as null."""
    arguments, problems = [], []
    for job, named in zip(built, values, strict=True):
        empty = {name for name, value in named.items() if value.reveal() == ""}
        parents = [parent for parent in built if job.id in parent.children]
        for name in sorted(empty & _password_variables(job) if empty else ()):
            if job is built[0] and launcher.forwards:
                arguments += ["--context_param", f"{name}="]
            elif job is built[0] or not all(one.variables.get(name) and passes_on(one, name) for one in parents):
                message = f'It is empty, and the built job "{job.id.name}" would read an empty Password as null.'
                hint = "Give it a value, or declare it `required: false` and leave it null."
                problems.append(problem_for(named[name], Problem("unwritable-value", message, hint)))
    if problems:
        raise Refusal(*problems)
    return arguments


def _environments(launcher: Launcher, built: list[BuiltJob], ours: str) -> set[str]:
    """Return every context name that a job may look for. A job that finds no file runs with every value null."""
    words = (*launcher.fixed, *(launcher.given if launcher.forwards else ()))
    chosen = [word.removeprefix("--context=") for word in words if word.startswith("--context=")]
    if chosen and not re.fullmatch(r"\w[\w .-]{0,200}", chosen[-1]):
        message = "The job's --context is not a plain name, so ctx cannot tell which file the job will look for."
        raise Refusal(Problem("unknown-launcher", message, "End the command with --context=Default.", launcher.file))
    names = {ours, "Default", *chosen, *(name for job in built for name in job.environments)}
    return {name for name in names if re.fullmatch(r"[^/\\\0]{1,200}", name)}


def _parameters(words: Sequence[str]) -> dict[str, str]:
    joined = (
        f"{before} {word}" if before == "--context_param" else word
        for before, word in zip(("", *words), words, strict=False)
    )
    return {found[1]: found[2] for word in joined if (found := _PARAMETER.fullmatch(word))}


def _override_launcher_arguments(
    launcher: Launcher, values: Mapping[str, Value], redirected: Mapping[str, str], child_names: set[str]
) -> tuple[list[str], list[Problem]]:
    """Return the arguments that override the launcher's own --context_param options, and warnings about them.

    The last such option wins. Conflicting options on the user's command line are refused instead. `child_names` are the
    names that only the job's children have, and that the job would transmit to them.
    """
    if any(word.startswith("--context_file") for word in (*launcher.fixed, *launcher.given)):
        hint = "Remove it, and give its values with --set or --load."
        raise Refusal(Problem("overriding-argument", "--context_file would override the validated values.", hint))
    arguments, warnings, problems = [], [], []
    given = _parameters(launcher.given)
    for name, theirs in (_parameters(launcher.fixed) | given).items():
        if name in child_names and (name in redirected or name not in values):
            message = f"The job would transmit its --context_param {name} to a child, over the validated value."
            problems.append(Problem("overriding-argument", message, "Remove it, and set it in the child's context."))
            continue
        if name not in redirected and name not in values:
            continue
        ours = redirected[name] if name in redirected else _text(values[name])
        is_secret = name not in redirected and values[name].secret
        if ours == theirs and _SAFE_ARGUMENT.fullmatch(theirs) and not (is_secret and name in given):
            continue
        if name in given:
            message = f"The command's --context_param {name} would override the validated value."
            problems.append(
                Problem("overriding-argument", message, f"Remove it, or give --set {name}=VALUE before --.")
            )
        elif ours is not None and launcher.forwards and not is_secret and _SAFE_ARGUMENT.fullmatch(ours):
            arguments += ["--context_param", f"{name}={ours}"]
            message = f"The launcher's --context_param {name} is overridden by the context."
            warnings.append(Problem("overriding-argument", message, "Remove it there.", launcher.file, warning=True))
        else:
            message = (
                f"The launcher's --context_param {name} would override a value that cannot be passed as an argument."
            )
            problems.append(Problem("overriding-argument", message, "Remove it from the launcher.", launcher.file))
    if problems:
        raise Refusal(*problems)
    return arguments, warnings
