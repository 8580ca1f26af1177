"""Build the Plan for a Selection, reading only the documents that the selection needs."""

from collections.abc import Iterable, Iterator

from configsvc.documents import unused_files
from configsvc.documents.schemas import Rule, Schema, Use
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Literal, inputs, is_bare_reference
from configsvc.model.problems import Problem, refuse_errors, unknown
from configsvc.model.variables import JOB, RUN_KEYS, Variable, applies, group_of
from configsvc.resolve.layers import Layers
from configsvc.resolve.plan import Entry, Plan, Selection


def select(snapshot: Snapshot, selection: Selection) -> Plan:
    """Build the plan, with any problems of its documents. Raise Refusal if the selection names something unknown."""
    selection = check_selection(snapshot, selection)
    named = selected_variables(snapshot, selection)
    plan = plan_for(snapshot, selection, [variable.key for _, variable in named], selected_schemas(snapshot, selection))
    return completed(snapshot, plan._replace(selected=tuple((name, variable.key) for name, variable in named)))


def completed(snapshot: Snapshot, plan: Plan) -> Plan:
    """Add what belongs to the selection as a whole to a plan of its variables, and check their names."""
    selection, selected = plan.selection, plan.selected
    job, environment = snapshot.job(selection.job or ""), snapshot.environment(selection.environment)
    problems = [*plan.problems, *_unused_file_problems(snapshot, selection)]
    if len(dict(selected)) < len(selected):
        problems += name_clashes(job, ((name, plan.entries[key].variable) for name, key in selected)) if job else ()
        selected = tuple(dict.fromkeys(selected))
    return plan._replace(
        selected=selected,
        loads=job.loads if job and job.loads is not None else environment.loads,
        problems=tuple(problems),
        returns=job.returns if job else (),
        os_variables=job.os_variables if job else (),
        seal_to=environment.seal_to,
        connections=tuple(
            {
                schema.name: schema.connection
                for schema in selected_schemas(snapshot, selection)
                if schema.connection and applies(schema.environments, selection.environment)
            }.items()
        ),
    )


def check_selection(snapshot: Snapshot, selection: Selection) -> Selection:
    """Check that everything in the selection exists, and return it with the environment's name in its own case."""
    environment = snapshot.environment(selection.environment).name
    _, job, instance, customer, groups = selection
    problems = [unknown("group", name, snapshot.group_names) for name in groups if name not in snapshot.group_names]
    if job is not None and job not in snapshot.job_names:
        problems.append(unknown("job", job, snapshot.job_names))
    elif instance is not None and instance not in (known := snapshot.instances(environment, job or "") if job else []):
        problems.append(unknown("instance", instance, known, f"of the job {job} in {environment}"))
    if customer is not None and customer not in (known := snapshot.customers(environment)):
        problems.append(unknown("customer", customer, known, f"in {environment}"))
    for schema in filter(None, [snapshot.job(job or ""), *map(snapshot.group, groups)]):
        if not applies(schema.environments, environment):
            message = f"The {'job' if schema.is_job else 'group'} {schema.name} does not exist in {environment}."
            hint = f"It exists in: {', '.join(schema.environments or ())}."
            problems += [Problem("not-in-environment", message, hint, schema.file), *schema.problems]
    refuse_errors(problems)
    return selection._replace(environment=environment)


def selection_for_variable(snapshot: Snapshot, selection: Selection, name: str) -> Selection:
    """Restrict the selection to the group of the variable `name`, where that gives the same value.

    A selection with a job, with groups or with loaded files is returned as it is. With fewer groups, a name in a loaded
    file could refer to a different variable.
    """
    group = None if snapshot.environment(selection.environment).loads else snapshot.group(group_of(name))
    if selection.job or selection.groups or group is None or name.partition(".")[2] not in group.variables:
        return selection
    return selection._replace(groups=(group.name,))


def selected_variables(snapshot: Snapshot, selection: Selection) -> list[tuple[str, Variable]]:
    """Return the variables that a selection includes directly, each with the name that the runner sees."""
    job = snapshot.job(selection.job or "")
    named: list[tuple[str, Variable]] = []
    for use in uses_of(snapshot, selection):
        named += used_variables(job if use.group == JOB else snapshot.group(use.group), use, selection.environment)
    return named


def uses_of(snapshot: Snapshot, selection: Selection) -> list[Use]:
    """Return a selection as uses of groups. A job's own variables come first, as a use of the group `job`."""
    if job := snapshot.job(selection.job or ""):
        return [Use(JOB, None, "", 0), *(use for use in job.uses if use.group != JOB)]
    return [Use(name, None, "", 0) for name in dict.fromkeys(selection.groups) or snapshot.group_names]


def used_variables(schema: Schema | None, use: Use, environment: str) -> list[tuple[str, Variable]]:
    """Return the variables of a use that exist in an environment, each with the name that the runner sees."""
    variables = schema.variables if schema else {}
    used = (variables[name] for name in use.names if name in variables) if use.names else variables.values()
    return [(use.prefix + v.exported_name, v) for v in used if applies(v.environments, environment)]


def name_clashes(job: Schema, named: Iterable[tuple[str, Variable]]) -> Iterator[Problem]:
    """Yield a problem for each name under which the job would get two different variables."""
    first: dict[str, Variable] = {}
    lines = {use.group: use.line for use in job.uses}
    for name, variable in named:
        if variable.export and (other := first.setdefault(name, variable)) is not variable:
            message = f'The job {job.name} would get both {other.key} and {variable.key} as "{name}".'
            hint = f"Give one a prefix: {{group: {variable.group}, prefix: {variable.group}_}}."
            yield Problem("name-clash", message, hint, job.file, lines.get(variable.group), variable=variable.key)


def plan_for(snapshot: Snapshot, selection: Selection, keys: Iterable[str], schemas: Iterable[Schema] = ()) -> Plan:
    """Plan these variables, their inputs and their rules. Everything that the selection names must exist."""
    planner = _Planner(snapshot, selection)
    for schema in schemas:
        planner.add_schema(schema)
        planner.layers.stack(schema)  # Also if it has no variables, so that leftover values are reported.
    keys = list(keys)
    planner.add(keys)
    rules = planner.add_rules()
    problems = (*planner.layers.problems, *planner.problems)
    return Plan(selection, planner.entries, tuple((key, key) for key in keys), rules, problems=problems)


def selected_schemas(snapshot: Snapshot, selection: Selection) -> list[Schema]:
    if job := snapshot.job(selection.job or ""):
        return [job, *filter(None, (snapshot.group(use.group) for use in job.uses))]
    return list(filter(None, map(snapshot.group, dict.fromkeys(selection.groups) or snapshot.group_names)))


def _unused_file_problems(snapshot: Snapshot, selection: Selection) -> Iterator[Problem]:
    yield from unused_files.in_schemas(snapshot)
    for environment in snapshot.lineage(selection.environment)[0]:
        yield from unused_files.in_environment(snapshot, environment)
        if selection.job:
            yield from unused_files.among_jobs(snapshot, environment)
            yield from unused_files.in_job(snapshot, environment, selection.job)
        if selection.customer:
            yield from unused_files.among_customers(snapshot, environment)
            yield from unused_files.in_customer(snapshot, environment, selection.customer)


class _Planner:
    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self._snapshot = snapshot
        self._environment = selection.environment
        self._scope = snapshot.scope(job=snapshot.job(selection.job or ""))
        self._schemas: dict[str, Schema] = {}
        self.layers = Layers(snapshot, selection)
        self.entries: dict[str, Entry] = {}
        self.problems: list[Problem] = []

    def add_schema(self, schema: Schema) -> None:
        if schema.file not in self._schemas:
            self._schemas[schema.file] = schema
            self.problems += [*schema.problems, *self._snapshot.rules(schema)[1]]

    def add(self, keys: Iterable[str]) -> None:
        pending = list(keys)[::-1]
        while pending:
            key = pending.pop()
            if key not in self.entries and (found := self._find(key)):
                entry = self.entries[key] = self._with_secrecy(self.layers.entry(*found))
                if needs := inputs(entry.source):
                    self.entries[key] = entry._replace(problem=entry.problem or self._absent_input(entry, needs))
                    pending += needs

    def add_rules(self) -> tuple[Rule, ...]:
        """Return the rules that apply to the entries so far, and add entries for the variables that they mention."""
        needed: dict[str, list[str]] = {}
        for key in self.entries:
            needed.setdefault(group_of(key), []).append(key)
        rules = []
        for schema in list(self._schemas.values()):
            guarding = self._snapshot.rules_for(schema, needed.get(schema.group, ()))
            for rule in guarding if applies(schema.environments, self._environment) else ():
                mentioned = [key for key in inputs(rule.check) if key not in RUN_KEYS]
                is_active = applies(rule.environments, self._environment)
                absent = [key for key in mentioned if not self._find(key)] if is_active else []
                if is_active and not absent:
                    rules.append(rule)
                    self.add(mentioned)
                elif absent and rule.environments and self._scope.variable(absent[0]):
                    message = f"The rule is meant for {self._environment}, where {absent[0]} does not exist."
                    hint = "Split the rule, or correct one of the `environments` lists."
                    self.problems.append(Problem("not-in-environment", message, hint, rule.file, rule.line))
        return tuple(rules)

    def _with_secrecy(self, entry: Entry) -> Entry:
        """Mark a variable as secret if another revision does, unless its definition is not allowed for a secret."""
        winner, job = entry.winner, self._scope.job
        if not self._snapshot.was_secret(entry.variable, job.name if job else None):
            return entry
        if winner and not (isinstance(winner.source, Literal) or is_bare_reference(winner)):
            return entry  # The value is still masked, because its definition is a OnceSecret.
        return entry._replace(variable=entry.variable._replace(secret=True))

    def _find(self, key: str) -> tuple[Schema, Variable] | None:
        group, _, name = key.partition(".")
        schema = self._scope.job if group == JOB else self._snapshot.group(group)
        if schema is None:
            return None
        self.add_schema(schema)
        variable = schema.variables.get(name)
        return (schema, variable) if variable and applies(variable.environments, self._environment) else None

    def _absent_input(self, entry: Entry, needs: list[str]) -> Problem | None:
        for key in needs:
            if (variable := self._scope.variable(key)) and not applies(variable.environments, self._environment):
                origin = entry.definitions[-1].origin
                message = f"It is computed from {key}, which does not exist in {self._environment}."
                hint = f"Give it another value here, or extend `environments` in {variable.file}."
                return Problem("not-in-environment", message, hint, origin.file, origin.line)
        return None
