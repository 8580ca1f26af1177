"""Print the report of `ctx import`: as a summary that fits a screen, as a list of one topic, or whole as JSON."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath
from shlex import join
from textwrap import wrap
from typing import NamedTuple

from configsvc.cli.shared.output import print_json, print_lines, print_table, printable, problem_subject, say
from configsvc.commands.shared.save import Saved
from configsvc.importers.environment_names import is_production
from configsvc.importers.report import Report, Secret
from configsvc.model.data import Data
from configsvc.model.problems import Problem
from configsvc.model.text import counted, listed

_WIDTH, _HEIGHT = 100, 25
_FEW = 3
"""The most files, secrets, notes or findings of one cause that the summary shows one by one."""
_IN_VAULT = ("stored", "in Vault")
_DONE = (*_IN_VAULT, "sealed")
_STATE_MEANINGS = {
    "to copy": "the source has the value in clear text, so copy it from there.",
    "value needed": "the source has no readable value, so get it from whoever owns the secret.",
    "shared": "something outside this source uses the reference too, so do not store a changed password there.",
}
_SECTIONS = {
    "replaced": "Replaced",
    "joined": "Joined references",
    "kept": "Left unchanged in the files",
    "to_do": "Needs manual work",
    "warnings": "Warnings",
    "suspicious": "Looks wrong",
    "left_out": "Left out",
    "notes": "Notes",
}
_ORDER = (
    *("replaced", "kept", "file-missing", "parent-missing", "project-missing", "item-missing", "shared-reference"),
    *("sealed-differs", "sealed-not-compared", "seal"),
    *("secrets", "implicit-load", "use-removed", "missing-value", "borrowed-values", "bad-name", "undefined-variable"),
    *("not-compared", "build-differs", "drift", "job-value", "shared-password", "same-values"),
)
"""The topics, from those that leave a job without its values to those that are merely odd. Any other comes last."""
_SUMMARIES = {
    "replaced": "The source's version replaces yours in {count} places.",
    "kept": "Your files differ from the source in {count} places, and are kept unless you add --overwrite.",
    "sealed-differs": "{count} sealed passwords are not the source's, and are kept since no import wrote them.",
    "sealed-not-compared": "{count} sealed passwords are kept, but may be out of date: they could not be compared with "
    "the source's. That needs their keys in CTX_AGE_KEY_FILE.",
    "implicit-load": "{count} jobs load values from a place that you must check or correct in their `load:`.",
    "drift": "{count} values in {jobs} differ from their group's, and became overrides. Remove any mistakes.",
    "job-value": "{count} values in {jobs} are for an environment that their group lacks, and became overrides.",
    "not-compared": "{count} passwords have encrypted copies, which cannot be compared and are assumed to be equal.",
    "shared-password": "{count} passwords are shared between environments. Give each its own.",
    "shared-reference": "{count} references also serve files outside this source. Check before you change them.",
    "same-values": "{count} groups have the same values in production as in development.",
    "copy-detached": "{count} variables no longer match their group's, and became their jobs' own.",
    "group-missing": "{count} groups are in use, but are deleted or not in the source.",
    "item-missing": "{count} groups or jobs are not imported, because their .item files are missing.",
    "same-label": "{count} groups or jobs share a name, and are imported under new ones.",
    "odd-value": "{count} values are not read as they are written, and are imported as the job reads them.",
    "undefined-variable": "{count} jobs refer to variables that the source does not define.",
}


class Commands(NamedTuple):
    """The words of the commands that a report suggests."""

    again: list[str]
    """Repeats this import, without `--dry-run`."""
    directory: list[str]
    """The option that finds the workspace, if one is needed."""


def print_json_report(report: Report, saved: Saved, dry_run: bool, is_flat: bool) -> None:
    record: dict[str, Data] = {
        "environments": [*report.environments],
        "groups": {name: [*variables] for name, variables in report.groups.items()},
        "jobs": {name: [*variables] for name, variables in report.jobs.items()},
        "overrides": report.overrides,
        "references": [_record(secret) for secret in report.secrets],
        "files": [*saved.files],
        "dry_run": dry_run,
    }
    for name, problems in _sections(report, saved).items():
        record[name] = [problem.record() for problem in problems]
    if is_flat:
        [(group, variables)] = report.groups.items()
        record |= {"environment": report.environments[0], "group": group, "variables": [*variables]}
        record["secrets"] = {secret.variable: str(secret.reference) for secret in report.secrets}
    print_json(record)


def _record(secret: Secret) -> Data:
    return {
        "variable": secret.variable,
        "environment": secret.environment,
        "environments": [*_environments(secret)],
        "context": secret.context,
        "reference": str(secret.reference),
        "part": secret.is_part,
        "state": secret.state,
        "commands": [*map(join, secret.commands)],
    }


def _sections(report: Report, saved: Saved) -> dict[str, list[Problem]]:
    sections = {name: saved.warnings if name == "warnings" else getattr(report, name) for name in _SECTIONS}
    return sections | {"suspicious": [*(merge.problem for merge in report.merges), *report.suspicious]}


def _topics(section: str, problems: list[Problem]) -> dict[str, list[Problem]]:
    """Group a section's findings by their cause. Differences from the files all have one."""
    topics = defaultdict(list)
    for problem in dict.fromkeys(problems):
        topics[section if section in ("kept", "replaced") else problem.code].append(problem)
    return topics


def print_list(report: Report, saved: Saved, topic: str, commands: Commands) -> None:
    """Print everything about one topic: `secrets`, `files`, a section, a finding's code, or `all`."""
    lines = []
    for section, problems in _sections(report, saved).items():
        names = "all", section, section.replace("_", "-")
        topics = [own for code, own in _topics(section, problems).items() if topic in (*names, code)]
        lines += [f"{_SECTIONS[section]} ({sum(map(len, topics)):,}):"] if topics else []
        for own in topics:
            for problem, following in zip(own, [*own[1:], None], strict=True):
                is_last_with_hint = problem.hint and not (following and following.hint == problem.hint)
                lines += [f"  {_described(problem)}", *([f"    {problem.hint}"] if is_last_with_hint else [])]
    if topic in ("all", "files") and saved.files:
        lines += [f"Would change {file}" for file in saved.files]
    print_lines(map(printable, lines))
    if topic in ("all", "secrets") and report.secrets:
        print_table(("Reference", "State", "Used by"), _rows_by_reference(report.secrets))
        _explain_states(report.secrets)
        _suggest_set(report.secrets, commands)
    elif not lines:
        codes = {code for section, problems in _sections(report, saved).items() for code in _topics(section, problems)}
        say(f'There is nothing under "{topic}". The topics are {listed(["all", "secrets", "files", *sorted(codes)])}.')


def print_summary(report: Report, saved: Saved, dry_run: bool, commands: Commands) -> None:
    """Print what came in, and then as many decisions as fit a screen. The other topics are only named."""
    lines = [line for text in _what_came_in(report, saved, dry_run) for line in _wrapped(text)]
    if replaced := [*dict.fromkeys(report.replaced)] if not dry_run else []:
        texts = _one_by_one(replaced) if len(replaced) <= _FEW else [_summary("replaced", replaced)]
        lines += [line for text in texts for line in _wrapped(text)]
    if len(remarks := [*dict.fromkeys(report.notes + report.left_out)]) <= _FEW:
        lines += [line for remark in remarks for line in _wrapped(_briefly(remark))]
    # These are never cut short, since a later import cannot list them.
    say(*(problem.message for problem in dict.fromkeys(report.joined)))
    pending = [secret for secret in report.secrets if secret.state not in _DONE]
    shown = pending if len(pending) <= _FEW else []
    sections = _sections(report, saved)
    topics: dict[str, list[Problem]] = defaultdict(list)
    for section in (*(["replaced"] if dry_run else []), "kept", "to_do", "warnings", "suspicious"):
        for topic, problems in _topics(section, sections[section]).items():
            topics[topic] += problems
    decisions = {topic: _decision(topic, problems, commands, dry_run) for topic, problems in topics.items()}
    counts = {topic: len(problems) for topic, problems in topics.items()}
    if report.merges:
        decisions[report.merges[0].problem.code] = _merge_decision(report, commands)
    if pending and not shown:
        decisions["secrets"], counts["secrets"] = _secrets_decision(pending, commands), len(pending)
    clear = sum(secret.value is not None and secret.reference.kind == "env" for secret in pending)
    if clear and "--seal" not in commands.again:
        text = f"The source has {counted(clear, 'password')} in clear text, which the files can hold encrypted:"
        decisions["seal"] = [text], [*commands.again, "--seal"]
    order = {topic: rank for rank, topic in enumerate(("similar-environments", *_ORDER))}
    waiting = sorted(decisions, key=lambda topic: order.get(topic, len(order)))
    settable = sum(len(secret.commands) for secret in shown)
    table_height = len(shown) + 4 + (min(settable, _FEW) + 1 if settable else 0) if shown else 0
    lines += ["", "To decide, the most important first:"] if waiting else []
    for number, topic in enumerate(list(waiting), 1):
        (first, *others), command = decisions[topic]
        own = [*_wrapped(first, f"{number}. "), *(line for other in others for line in _wrapped(other, "   "))]
        own += [f"     {join(command)}"] if command else []
        closing = _closing({topic: counts.get(topic, 0) for topic in waiting[1:]}, report, commands)
        if number > 1 and topic != "seal" and _height([*lines, *own, *closing]) + table_height > _HEIGHT:
            break
        lines += own
        waiting.remove(topic)
    say(*lines, *_closing({topic: counts.get(topic, 0) for topic in waiting}, report, commands))
    if shown:
        say("", "These look secret, so their values are not in the files. Put each where its reference points:")
        _print_secrets(shown)
        _suggest_set(shown, commands, _FEW)


def _what_came_in(report: Report, saved: Saved, dry_run: bool) -> Iterator[str]:
    variables = sum(map(len, [*report.groups.values(), *report.jobs.values()]))
    counts = [(len(report.jobs), "job"), (len(report.groups), "group"), (variables, "variable")]
    parts = [counted(*count) for count in [*counts, (report.overrides, "override")] if count[0]]
    where = f" for {listed(sorted(report.environments, key=str.casefold), 12)}" if report.environments else ""
    yield f"Read {listed(parts)}{where}." if parts else "Found nothing to import."
    files = saved.files if len(saved.files) <= _FEW else [counted(len(saved.files), "file")]
    yield from [f"{'Would change' if dry_run else 'Changed'} {file}" for file in files] or ["Nothing changed."]
    if done := sum(secret.state in _IN_VAULT for secret in report.secrets):
        yield f"Vault holds {counted(done, 'secret')} of this source."
    if sealed := sum(secret.state == "sealed" for secret in report.secrets):
        held = f"{'would ' * dry_run}hold {counted(sealed, 'sealed password')}"
        yield f"The files {held} for this source, counting each environment's separately."


def _closing(counts: dict[str, int], report: Report, commands: Commands) -> list[str]:
    """Return the lines that account for what the summary does not show."""
    rest = {"left-out": len(set(report.left_out)), "notes": len(set(report.notes))}
    rest = rest if sum(rest.values()) > _FEW else {}
    topics = [f"{topic} ({count:,})" for topic, count in (counts | rest).items() if count]
    if not topics:
        return []
    text = f"Not shown: {listed(topics, 10)}. To list everything:"
    return ["", *_wrapped(text), f"     {join([*commands.again, '--list', 'all'])}"]


def _merge_decision(report: Report, commands: Commands) -> tuple[list[str], list[str]]:
    first, *others = (listed(merge.spellings, 6) for merge in report.merges)
    text = f"{first} look like one environment{''.join(f', and so do {names}' for names in others[:3])}."
    if differences := sum(merge.differences for merge in report.merges):
        text += f" They differ in {counted(differences, 'variable')}, where --prefer says which wins."
    options = [word for merge in report.merges for word in merge.options]
    return [f"{text} To merge them:"], [*commands.again, *options]


def _secrets_decision(pending: list[Secret], commands: Commands) -> tuple[list[str], list[str]]:
    to_do = "still be sealed" if "--seal" in commands.again else "be put where their references point"
    text = f"{len(pending):,} secrets are not in the files, and must {to_do}."
    needed = sum(secret.value is None for secret in pending)
    readable = "none" if needed == len(pending) else f"{len(pending) - needed:,}" if needed else "all"
    text += f" The source has {readable} of them in clear text. To list them"
    text += ", with the `ctx secret set` commands that seal them:" if any(s.commands for s in pending) else ":"
    return [text], [*commands.again, "--list", "secrets"]


def _decision(topic: str, problems: list[Problem], commands: Commands, dry_run: bool) -> tuple[list[str], list[str]]:
    """Return the paragraphs about the findings of one cause, and the command to go on with."""
    first, count = problems[0], len(problems)
    texts = [*_one_by_one(problems), first.hint] if count <= _FEW else [_summary(topic, problems)]
    ending, command = "To list them:" if count > 1 else "To show it in full:", [*commands.again, "--list", topic]
    if topic == "kept" and count <= _FEW:
        texts[-1], ending, command = "", "To use the source's version:", [*commands.again, "--overwrite"]
    elif first.warning and not dry_run:  # A second import would report only the problems that it adds.
        ending, command = "To check again:", ["ctx", "validate", *commands.directory]
    elif topic == "drift" and count == 1 and not dry_run and (first.file or "").startswith("environments/"):
        job = (first.context or "").removeprefix("job ")
        command = ["ctx", "unset", first.variable or "", "--env", first.environment or "", "--job", job]
        texts, ending = [_described(first._replace(file=None, line=None))], "To use the group's value:"
        command += commands.directory
    return [*texts[:-1], f"{texts[-1]} {ending}".strip()], command


def _one_by_one(problems: list[Problem]) -> list[str]:
    """Describe each finding, but give a message that several variables share only once."""
    if len(problems) > 1 and all(problem.variable and problem.message == problems[0].message for problem in problems):
        return [f"{'; '.join(map(problem_subject, problems))}: {problems[0].message}"]
    return list(map(_briefly, problems))


def _summary(topic: str, problems: list[Problem]) -> str:
    if topic == "borrowed-values":
        return _borrowing(problems)
    if topic not in _SUMMARIES:
        return f"{_briefly(problems[0])} There are {len(problems) - 1:,} more like this."
    jobs = counted(len({problem.context for problem in problems}), "job")
    return _SUMMARIES[topic].format(count=f"{len(problems):,}", jobs=jobs)


def _borrowing(problems: list[Problem]) -> str:
    """Say how many jobs and groups run on another environment's values, in production if any do."""
    subjects = defaultdict(list)
    for problem in problems:
        subjects[problem.environment or ""].append(problem.context or "")
    name = max(subjects, key=lambda name: (is_production(name), len(subjects[name])))
    jobs = sum(subject.startswith("job ") for subject in subjects[name])
    counts = [(jobs, "job"), (len(subjects[name]) - jobs, "group")]
    who = listed([counted(*count) for count in counts if count[0]])
    others = f" That also happens in {listed(sorted(subjects.keys() - {name}), 4)}." if len(subjects) > 1 else ""
    return f"{name} uses another environment's values for {who}.{others}"


def _print_secrets(secrets: list[Secret]) -> None:
    rows = [(_first_user(secret), str(secret.reference), _state(secret)) for secret in secrets]
    print_table(("Secret", "Reference", "State"), rows)
    _explain_states(secrets)


def _suggest_set(secrets: list[Secret], commands: Commands, limit: int | None = None) -> None:
    """Print the commands that seal the missing values, or the command that lists them if they are over the limit."""
    total = sum(len(secret.commands) for secret in secrets)
    if limit and total > limit:
        say("You can also seal them with `ctx secret set`. To list those commands:")
        say(f"  {join([*commands.again, '--list', 'secrets'])}")
    elif total:
        say("To seal them in the files instead:")
        for secret in secrets:
            if (count := len(secret.commands)) > 1:
                say(f"  # The next {count:,} commands take the same password, that of {secret.reference}.")
            say(*(f"  {join([*command, *commands.directory])}" for command in secret.commands))


def _rows_by_reference(secrets: list[Secret]) -> Iterator[tuple[str, str, str]]:
    """Yield a row for each user of a reference. Only the first has the reference and its state."""
    for secret in secrets:
        first, *others = _users(secret)
        yield str(secret.reference), _state(secret), first
        yield from (("", "", other) for other in others)


def _users(secret: Secret) -> list[str]:
    """Name each variable and context that has a secret's reference, with all the environments in which it does."""
    environments = defaultdict[tuple[str, str | None], list[str]](list)
    for variable, environment, context in secret.users:
        environments[variable, context] += filter(None, [environment])
    return [_user(variable, listed(sorted(names)), context) for (variable, context), names in environments.items()]


def _first_user(secret: Secret) -> str:
    """Name a secret's first variable, with each environment that gets its reference."""
    return _user(secret.variable, listed(_environments(secret)), secret.context)


def _environments(secret: Secret) -> list[str]:
    return sorted({environment for _, environment, _ in secret.users if environment})


def _user(variable: str, environment: str | None, context: str | None) -> str:
    return problem_subject(Problem("", "", environment=environment, variable=variable, context=context))


def _state(secret: Secret) -> str:
    return secret.state + (" (only the password inside it)" if secret.is_part else "")


def _explain_states(secrets: list[Secret]) -> None:
    states = {secret.state for secret in secrets}
    say(*(f'"{state}" means that {meaning}' for state, meaning in _STATE_MEANINGS.items() if state in states))


def _described(problem: Problem) -> str:
    place = ":".join(str(part) for part in (problem.file, problem.line) if part)
    # Without a variable, the message itself usually names the environment and the job.
    is_named = not problem.variable and problem.environment and problem.environment in problem.message
    return ": ".join(filter(None, (place, "" if is_named else problem_subject(problem), problem.message)))


def _briefly(problem: Problem) -> str:
    """Describe a finding with only the name of its file, if the path is long."""
    is_long = problem.file and len(problem.file) > _WIDTH // 2
    return _described(problem._replace(file=PurePath(problem.file or "").name) if is_long else problem)


def _wrapped(text: str, label: str = "") -> list[str]:
    indent = " " * len(label)
    return wrap(
        printable(text),
        _WIDTH,
        initial_indent=label,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
        max_lines=4,
        placeholder=" ...",
    )


def _height(lines: list[str]) -> int:
    """Count the rows that these lines fill. A command is never broken, so the terminal may wrap it."""
    return sum(1 + max(len(line) - 1, 0) // _WIDTH for line in lines)
