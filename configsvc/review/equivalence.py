"""Prove that a change gives every runner what it got before, or else say what differs.

The proof compares definitions, not results, so it holds whatever the references contain and whatever a run is given.
A job must get the same names, and each variable that it needs must have the same form: see `review/canonical.py`.

Contexts are not enumerated. A group's variable is compared once, and again for each customer who overrides it. For a
job, only the variables that it declares or overrides are compared again. A property test checks this against a walk of
every context.

An environment is compared again with all its rollouts in force, and then with each one that affects the same value or
rule as another, since one may hide the other. With equal schedules, that covers every stage.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from configsvc.documents import unused_files
from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.schemas import Load, Rule
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import values_of
from configsvc.model.definitions import Origin, inputs
from configsvc.model.problems import Problem, errors, unique
from configsvc.model.renames import Declared, Renames
from configsvc.model.text import listed
from configsvc.model.variables import JOB, RUN_CUSTOMER, RUN_JOB, Variable, group_of
from configsvc.resolve.plan import Selection
from configsvc.resolve.rollout_dependencies import RolloutDependencies
from configsvc.review.canonical import OPTIONS, Canonical, Needs, options_of
from configsvc.review.diff.sides import Who
from configsvc.review.inheritance import (
    Effect,
    Holder,
    InheritanceChange,
    holders,
    inheritance_changes,
    inheritance_warnings,
)
from configsvc.review.scope.subset import Subset
from configsvc.review.whole_environment import export_errors

NOT_EQUIVALENT, DEPENDS_ON_NAME = "not-equivalent", "depends-on-name"

_HINT = "A refactoring may not change what a job gets. If you intend this, make it a separate change first."


class Difference(NamedTuple):
    who: Who
    """The context, by its old names."""
    key: str | None
    """The variable's old key, or the new key of one that is gained."""
    message: str
    origin: Origin | Variable | Rule | None = None
    old_name: str | None = None
    """`run.job` or `run.customer`, if the cause is that the value is computed from that name."""
    hint: str = _HINT


def differences(old: Snapshot, new: Snapshot, renames: Renames) -> list[Problem]:
    """Return a problem for each thing that a runner would get differently. No problem quotes a value.

    A selection by group follows the renames, so it is not compared for a variable that is merged into another.
    A change in what child runs inherit is an error for a parameter, and otherwise a warning.
    Nothing can be proved of a document that has an error, so then the errors are returned.
    """
    if broken := document_errors(old) or document_errors(new):
        return broken
    before, after = (set(side.environment_names.values()) for side in (old, new))
    problems = [
        Problem(NOT_EQUIVALENT, "The environment would be added or removed.", _HINT, environment=name)
        for name in before ^ after
    ]
    inherited: list[InheritanceChange] = []
    environments: dict[Problem, dict[str, None]] = defaultdict(dict)
    for name in sorted(before & after):
        proof = Proof(old, new, name, renames)
        found = list(proof.differences())
        inherited += proof.inherited
        of_jobs = {(each.key, each.message) for each in found if each.who.job}
        for each in found:
            if each in proof.parameters:
                environments[_problem(name, each)._replace(environment=None)][name] = None
            elif each.who.job or (each.key, each.message) not in of_jobs:
                problems.append(_problem(name, each))
    for problem, names in environments.items():
        problems.append(problem._replace(environment=None if names.keys() == before else listed([*names])))
    for name in () if problems else sorted(before):
        problems += _rollout_differences(old, new, name, renames)
    return unique(problems) or list(inheritance_warnings(inherited))


def _rollout_differences(old: Snapshot, new: Snapshot, environment: str, renames: Renames) -> list[Problem]:
    """Return what would differ only while a rollout is in force."""
    before, after = old.rollouts(environment), new.rollouts(environment)
    message = "The rollout would be added or removed, or get another schedule."
    problems = [
        Problem(NOT_EQUIVALENT, message, _HINT, rollout.file, environment=environment)
        for name, rollout in {**after, **before}.items()
        if _schedule(before.get(name), renames) != _schedule(after.get(name), Renames())
    ]
    if problems or not before:
        return problems

    @cache
    def differences_with(*names: str) -> list[Problem]:
        one, other = (WithRollouts(side, map(side.rollouts(environment).__getitem__, names)) for side in (old, new))
        during = f"This is with the rollout{'s' * (len(names) > 1)} {listed([*names])} in force."
        hint = "Make the change once the rollout is finished or cancelled."
        found = Proof(one, other, environment, renames).differences()
        return [_problem(environment, each._replace(message=f"{each.message} {during}", hint=hint)) for each in found]

    together = differences_with(*before)  # If it has any, trying each rollout alone finds the cause.
    alone = before if together else sorted(_interacting(old, environment) | _interacting(new, environment))
    return [problem for name in alone for problem in differences_with(name)] or together


def _interacting(snapshot: Snapshot, environment: str) -> set[str]:
    """Return the names of the rollouts that affect the same value or rule as another."""
    dependencies = RolloutDependencies(snapshot, environment, list(snapshot.rollouts(environment).values()))
    return {rollout.name for cluster, _ in dependencies.clusters() if len(cluster) > 1 for rollout in cluster}


def _schedule(rollout: Rollout | None, renames: Renames) -> object:
    """Return a rollout's schedule with the new names of its jobs and customers."""
    if rollout is None:
        return None
    return rollout.schedule.until, [
        (start, {renames.jobs.get(n, n) for n in jobs}, {renames.customers.get(n, n) for n in customers}, successes)
        for start, jobs, customers, successes in rollout.schedule.stages
    ]


def document_errors(snapshot: Snapshot) -> list[Problem]:
    """Return the errors that refuse whole contexts, as opposed to those of single values."""
    found = list(unused_files.in_schemas(snapshot))
    for schema in snapshot.groups() + snapshot.jobs():
        found += [*schema.problems, *snapshot.defaults(schema).problems, *snapshot.rules(schema)[1]]
    for name in snapshot.environment_names.values():
        found += [*snapshot.lineage(name)[1], *unused_files.below_environment(snapshot, name)]
        found += [problem for each in values_of(snapshot, name) for problem in each.settings.problems]
    return unique(errors(found))


def _problem(environment: str, difference: Difference) -> Problem:
    who, key, message, origin, old_name, hint = difference
    code = NOT_EQUIVALENT
    if old_name:
        what = old_name.removeprefix("run.")
        code = DEPENDS_ON_NAME
        hint = (
            f"To keep the result, first replace {old_name} with the present name in an override for this {what}. "
            f"To let it change, rename the {what}'s files yourself, and review that with `ctx diff`."
        )
    file, line = (origin.file, origin.line) if origin else (None, None)
    label = Selection(environment, *who).label
    return Problem(code, message, hint, file, line, environment, key, label)


class Proof:
    """Compares one environment before and after a change. Contexts and keys are given by their old names."""

    def __init__(self, old: Snapshot, new: Snapshot, environment: str, renames: Renames) -> None:
        self.old, self.new = Canonical(old, environment, renames), Canonical(new, environment, Renames())
        self._renames = renames
        self._customers = {
            renamed: name
            for name in self.old.customers
            if (renamed := renames.customers.get(name, name)) in self.new.customers
        }
        """The old name of each customer who is on both sides, by the new name."""
        self._renamed_customers = {name for renamed, name in self._customers.items() if name != renamed}
        self._shared: dict[str, list[Difference]] = {}
        self._needed: dict[str, set[str]] = defaultdict(set)
        """The keys that each job needs, for the jobs that have been compared."""
        self.inherited: list[InheritanceChange] = []
        """How the inheritance of variables that are not parameters changes. `differences` fills it."""
        self.parameters: dict[Difference, None] = {}
        """The differences in how parameters are passed, which seldom depend on the environment."""

    def renamed(self, who: Who) -> Who:
        job, instance, customer = who
        jobs, customers = self._renames.jobs, self._renames.customers
        return Who(job and jobs.get(job, job), instance, customer and customers.get(customer, customer))

    def has(self, who: Who) -> bool:
        """Return whether a context exists both before and after the change."""
        return self.old.has(who) and self.new.has(self.renamed(who))

    def differences(self) -> Iterator[Difference]:
        jobs = [Who(job) for job in self.old.jobs]
        yield from self._members("job", jobs, map(Who, self.new.jobs))
        yield from self._members("customer", *([Who(customer=c) for c in s.customers] for s in (self.old, self.new)))
        yield from self._groups()
        for job in filter(self.has, jobs):
            before, after = _instances(self.old, job), _instances(self.new, self.renamed(job))
            yield from self._members("instance", before, after)
            yield from self._job(job, [who for who in before if self.renamed(who) in after])
        snapshot = self.old.snapshot
        job_count = len((snapshot.whole if isinstance(snapshot, Subset) else snapshot).job_names)
        changes = list(inheritance_changes(self._holders(), job_count))
        self.inherited = [change for change in changes if not change.parameter]
        self.parameters = {self._parameter_difference(each, each.parameter): None for each in changes if each.parameter}
        yield from self.parameters

    def compare(self, who: Who, key: str) -> Difference | None:
        """Compare a variable's declaration and its winning definition, but not the values of its inputs."""
        counterpart = self.renamed(who), self.old.key(key, who.job)
        before, after = self.old.form(who, key), self.new.form(*counterpart)
        if before == after:
            return None
        entry = self.old.entry(who, key)
        if not (entry and before and after):
            return Difference(who, key, f"It would {'not ' * bool(before)}exist here.", entry and entry.variable)
        origin = entry.winner.origin if entry.winner else entry.variable
        options = [name for at, name in enumerate(OPTIONS) if before.options[at] != after.options[at]]
        if options := options + ["distinct"] * (before.distinct != after.distinct):
            return Difference(who, key, f"Its declaration would differ in {', '.join(options)}.", entry.variable)
        if before.once_secret != after.once_secret:
            if after.once_secret:
                message = "An earlier revision marks its new name secret, so it would be masked."
                return Difference(who, key, message, entry.variable, hint="Choose another name.")
            message = "An earlier revision marks it secret, and it would not be masked under its new name."
            return Difference(who, key, message, entry.variable, hint="Add `secret: true` first.")
        if before.problem != after.problem:
            problem = (successor := self.new.entry(*counterpart)) and successor.problem
            message = f"It would be refused. {problem.message}" if problem else "It is refused today, and would not be."
            return Difference(who, key, message, origin)
        if name := self._changed_name(who, inputs(entry.source)):
            return Difference(who, key, f"It is computed from {name}, so its value would change.", origin, name)
        return Difference(who, key, "It would get another value, reference or formula.", origin)

    @cached_property
    def keys_by_group(self) -> set[str]:
        """Return the keys that are compared without a job: those of the groups, unless they are merged into another."""
        successors = {key: self.old.key(key, None) for _, key in self.old.names(None)}
        sources = Counter(successors.values())
        return {key for key, successor in successors.items() if successor == key or sources[successor] == 1}

    def _changed_name(self, who: Who, keys: list[str]) -> str | None:
        renamed = self.renamed(who)
        changed = {RUN_JOB: renamed.job != who.job, RUN_CUSTOMER: renamed.customer != who.customer}
        return next((key for key in keys if changed.get(key)), None)

    def _members(self, what: str, before: Iterable[Who], after: Iterable[Who]) -> Iterator[Difference]:
        unmatched = dict.fromkeys(after, True)
        for who in before:
            if not unmatched.pop(self.renamed(who), False):
                yield Difference(who, None, f"The {what} would be removed here, or merged with another.")
        yield from (Difference(who, None, f"The {what} would be new here.") for who in unmatched)

    def _groups(self) -> Iterator[Difference]:
        """Compare the selections without a job. They may gain the variables that jobs had, or that are merged."""
        old, new, who = self.old, self.new, Who()
        compared = old.needs(who, {(name, key) for name, key in old.names(None) if key in self.keys_by_group})
        before, after = old.needs(who, old.names(None)), new.needs(who, new.names(None))
        joining = {old.key(key, None) for _, key in before.names - compared.names}
        joining |= {to.key for of, to in self._renames.variables.items() if of.job}
        joining -= {old.key(key, None) for _, key in compared.names}
        yield from self._names(who, compared.names, {(name, key) for name, key in after.names if key not in joining})
        staying = {(name, key) for name, key in compared.names if group_of(key) not in self._renames.groups}
        keys = old.needs(who, staying).keys | {key for _, key in compared.names}
        for key in sorted(keys):
            yield from self._shared_differences(key)
        # The formulas of a group that is merged away matter only to an export of the whole environment, if that works.
        exported = {(name, key) for name, key in compared.names if (v := old.variable(key, None)) and v.export}
        works = cache(lambda customer: not export_errors(old.snapshot, old.environment, customer))
        message = "It would get another value, which would change an export of the whole environment."
        for key in sorted(old.needs(who, exported).keys - keys):
            yield from (d._replace(message=message) for d in self._shared_differences(key) if works(d.who.customer))
        rules = {f: r for f, r in after.rules.items() if f in before.rules or joining.isdisjoint(inputs(r.check))}
        yield from self._rules(who, before, after._replace(rules=rules))
        if old.connections(None, before.keys) - new.connections(None, after.keys):
            yield Difference(who, None, "A group's connection would change.")
        if _loads(old, None) != _loads(new, None):
            yield Difference(who, None, "The `load` list would change.")

    def _job(self, job: Who, instances: list[Who]) -> Iterator[Difference]:
        old, new, renamed = self.old, self.new, self.renamed(job)
        names = old.names(job.job), new.names(renamed.job)
        for who in (job, *instances):
            before, after = old.needs(who, names[0]), new.needs(self.renamed(who), names[1])
            if who == job:
                yield from self._names(who, *names)
                if old.connections(job.job, before.keys) != new.connections(renamed.job, after.keys):
                    yield Difference(who, None, "The job's connections would change.")
            self._needed[job.job or ""] |= before.keys
            yield from self._variables(who, before.keys)
            yield from self._rules(who, before, after)
        one, other = old.jobs[job.job or ""], new.jobs[renamed.job or ""]
        if _loads(old, job.job) != _loads(new, renamed.job):
            yield Difference(job, None, "The `load` list would change.")
        if len({tuple((each.key, options_of(each)) for each in schema.returns) for schema in (one, other)}) > 1:
            yield Difference(job, None, "The job's `returns` would change.")
        if set(one.os_variables) != set(other.os_variables):
            yield Difference(job, None, "The job's `os_variables` would change.")

    def _holders(self) -> list[Holder]:
        """Return the jobs' variables. If only a part of a project is compared, the other jobs may share them."""
        found = list(holders(self.old, self.new, self.renamed, self._needed.items()))
        old, new = self.old.snapshot, self.new.snapshot
        if not (isinstance(old, Subset) and isinstance(new, Subset)):
            return found

        def is_only_renamed(each: Holder) -> bool:
            has_new_group = JOB not in map(group_of, each.keys) and not old.whole.group(group_of(each.after.key))
            return has_new_group and each.before[1:] == each.after[1:]

        if not all(each.before == each.after or is_only_renamed(each) for each in found):
            proof = Proof(old.whole, new.whole, self.old.environment, self._renames)
            whole, needed = proof.old, defaultdict[str, set[str]](set)
            for job in (job for job in whole.jobs if job not in self.old.jobs):
                for who in (Who(job), *_instances(whole, Who(job))):
                    needed[job] |= whole.needs(who, whole.names(job)).keys
            found += holders(whole, proof.new, self.renamed, needed.items())
        return found

    def _parameter_difference(self, change: InheritanceChange, one: Holder) -> Difference:
        apart = [each.job for each in change.holders if each.keys != one.keys or change.effect is Effect.WINNER]
        jobs = listed([one.job, *sorted({*apart} - {one.job})])
        message = f"When one job runs another, this parameter would begin to be passed between {jobs}."
        hint = "Keep the parameters apart by renaming one first. To share one, change the jobs' `uses` yourself."
        is_export = any(Declared.of(each.variable.key, each.job) in self._renames.exports for each in change.holders)
        if change.effect is Effect.WINNER:
            message = f"The jobs {jobs} share this parameter. Whether a child takes its parent's value would change."
            hint = "Give it the same value in these jobs first, or leave it where it is."
            if set(apart) == {one.job}:
                message = "When this job runs itself, whether the child takes its parent's value would change."
                hint = "Leave the parameter where it is."
        elif change.effect is Effect.ENDS:
            message = f"When one job runs another, this parameter would no longer be passed between {jobs}."
            staying = [each for each in change.holders if is_export or each.before.key == each.after.key]
            options = " ".join(dict.fromkeys(f"--job {each.job}" for each in staying))
            hint = f"Move it for all of these jobs together{f': add {options}' if options else ''}."
            if is_export:
                command = f"ctx move {one.variable.name} --to GROUP {options}"
                hint = f"To rename it for all of these jobs, run `{command}`, and then rename the group's variable."
        elif is_export:
            hint = "Choose a name that no other job declares, or leave out --rename-export."
        return Difference(Who(one.job), one.variable.key, message, one.variable, hint=hint)

    def _names(self, who: Who, before: set[tuple[str, str]], after: set[tuple[str, str]]) -> Iterator[Difference]:
        """Compare which variables are selected, and their names wherever a runner can see or give them."""
        expected = {(name, self.old.key(key, who.job)): key for name, key in before}
        if expected.keys() == after:
            return
        gained = defaultdict(list)
        for name, key in sorted(after - expected.keys()):
            gained[key].append(name)
        job = self.renamed(who).job
        exported = Counter(name for name, key in after if (v := self.new.variable(key, job)) and v.export)
        for name, key in sorted(expected.keys() - after):
            variable = self.old.variable(old_key := expected[name, key], who.job)
            if not gained[key]:
                yield Difference(who, old_key, f'"{name}" would be missing.', variable)
            elif not self._may_be_renamed(variable, who.job):
                yield Difference(who, old_key, f'"{name}" would be named "{gained[key].pop(0)}".', variable)
            elif exported[other := gained[key].pop(0)] > 1 and who.job:
                yield Difference(who, old_key, f'Two variables would be named "{other}".', variable)
        for key, names in gained.items():
            yield from (Difference(who, key, f'"{name}" would be added.') for name in names)

    def _may_be_renamed(self, variable: Variable | None, job: str | None) -> bool:
        if variable is None:
            return False
        is_named_by_runs = variable.export or variable.parameter or _loads(self.old, job)
        return not is_named_by_runs or Declared.of(variable.key, job) in self._renames.exports

    def _variables(self, who: Who, keys: set[str]) -> Iterator[Difference]:
        """Compare the variables that a job or an instance needs, for each customer who can make a difference."""
        old, new, renamed = self.old, self.new, self.renamed(who)
        customers = self._on_both(old.customers_by_job.get(who.job, ()), new.customers_by_job.get(renamed.job, ()))
        overriding: dict[str, set[str | None]] = defaultdict(set)
        for customer in (None, *customers):
            pair = who._replace(customer=customer)
            for key in {old.key(key, who.job) for key in old.overridden(pair)} | new.overridden(self.renamed(pair)):
                overriding[key].add(customer)
        first: dict[str, str] = {}
        for key in sorted(keys):
            if (other := first.setdefault(new_key := old.key(key, who.job), key)) != key:
                message = f"It would be merged with {other}, so a run could not set them separately."
                yield Difference(who, key, message, old.variable(key, who.job))
            if new_key in overriding or JOB in (group_of(key), group_of(new_key)) or renamed != who:
                yield from self._for_customers(who, key, overriding.get(new_key, ()))
            else:  # One customer shows that the job is affected, unless the groups' own comparison leaves this out.
                shared = self._shared_differences(key)[: 1 if key in self.keys_by_group else None]
                yield from (each._replace(who=who._replace(customer=each.who.customer)) for each in shared)

    def _shared_differences(self, key: str) -> list[Difference]:
        if key not in self._shared:
            self._shared[key] = list(self._for_customers(Who(), key, ()))
        return self._shared[key]

    def _for_customers(self, who: Who, key: str, overriding: Iterable[str | None]) -> Iterator[Difference]:
        """Compare a variable without a customer, and for each who overrides it or is renamed."""
        before = self.old.customers_by_key.get(key, ())
        after = self.new.customers_by_key.get(self.old.key(key, who.job), ())
        customers = {*self._renamed_customers, *self._on_both(before, after), *overriding}
        for customer in (None, *sorted(filter(None, customers))):
            if found := self.compare(who._replace(customer=customer), key):
                yield found

    def _on_both(self, before: Iterable[str], after: Iterable[str]) -> set[str]:
        """Return the old names of those of these customers who are on both sides."""
        names = {*after, *(self._renames.customers.get(name, name) for name in before)}
        return {self._customers[name] for name in names if name in self._customers}

    def _rules(self, who: Who, before: Needs, after: Needs) -> Iterator[Difference]:
        for (form, cause), rule in before.rules.items():
            reads_name = self._renamed_customers and (RUN_CUSTOMER, None) in form
            if reads_name or (form, cause) not in after.rules:
                context = who._replace(customer=min(self._renamed_customers)) if reads_name else who
                name = self._changed_name(context, inputs(rule.check))
                message = f"The rule reads {name}, so its result could change." if name else "The rule would not apply."
                yield Difference(context, _subject(rule), message, rule, name)
        for rule in (rule for form, rule in after.rules.items() if form not in before.rules):
            if not (self._changed_name(who, inputs(rule.check)) and before.rules.keys() - after.rules.keys()):
                yield Difference(who, _subject(rule), f"A rule of {rule.file} would apply that does not apply today.")


def _subject(rule: Rule) -> str | None:
    return next(iter(rule.subjects or inputs(rule.check)), None)


def _instances(side: Canonical, job: Who) -> list[Who]:
    return [job._replace(instance=name) for name in side.snapshot.instances(side.environment, job.job or "")]


def _loads(side: Canonical, job: str | None) -> list[Load]:
    own = side.jobs[job].loads if job else None
    loads = side.snapshot.environment(side.environment).loads if own is None else own
    return [load._replace(file=None, line=None) for load in loads]
