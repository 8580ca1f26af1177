"""The whole configuration, read lazily: a document is parsed on first use, and only once.

Nothing here raises for an invalid document. Each result carries its own problems, so that a caller reports the problems
of exactly the documents that it used.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cached_property, partial
from sys import intern
from typing import TYPE_CHECKING

from configsvc.documents.contents import PARTIAL, Documents, InMemory, applied, contents_of
from configsvc.documents.expressions import parse_expression
from configsvc.documents.layout import Layout, Listing, Place, place_of
from configsvc.documents.name_lookup import Scope, UsedNames
from configsvc.documents.schema_reader import read_environment, read_schema
from configsvc.documents.schemas import Environment, Rule, Schema
from configsvc.documents.value_reader import NO_SETTINGS, Settings, read_defaults, read_fallback, read_settings
from configsvc.model import limits
from configsvc.model.definitions import OnceSecret, is_sealed
from configsvc.model.problems import BadValue, Problem, Refusal, Suggester, errors, unknown
from configsvc.model.variables import RESERVED_GROUPS, Variable, applies, global_name

if TYPE_CHECKING:
    from configsvc.documents.rollouts import Rollout
    from configsvc.documents.text_search import TextSearch

GROUP_LIST = "schemas/"
"""Stands for the list of groups among the things that a result depends on."""


class Snapshot:
    def __init__(self, documents: Documents, secrets: frozenset[str] = frozenset()) -> None:
        """`secrets` has the `global_name` of each variable that any revision marks secret."""
        self.documents = documents
        self.secrets = secrets
        self.layout = Layout(documents)
        self.suggester = Suggester()
        self._environments: dict[str, Environment] = {}
        self._groups: dict[str, Schema] = {}
        self._jobs: dict[str, Schema] = {}
        self._defaults: dict[str, tuple[Settings, tuple[list[Rule], list[Problem]]]] = {}
        """Each schema's defaults, with its rules and their problems."""
        self._fallbacks: dict[str, Settings] = {}
        self._settings: dict[Place, Settings] = {}
        self._with_fallbacks: dict[Place, Settings] = {}
        self._rules_by_subject: dict[str, dict[str, list[int]]] = {}
        self._customers: dict[str, list[str]] = {}
        self._rollouts: dict[str, dict[str, Rollout]] = {}
        self._last_used: tuple[Schema, UsedNames] | None = None
        self.file_problems: dict[Hashable, tuple[Problem, ...]] = {}
        """The results of the checks in `unused_files`."""

    def reuse(self, other: "Snapshot", changed: Collection[str]) -> None:
        """Reuse what another Snapshot has parsed, unless the changed paths affect it.

        This replaces what this Snapshot has parsed so far, so no other thread may be reading it.
        """
        if self.environment_names != other.environment_names or self.secrets != other.secrets:
            return
        # The dictionaries are copied before they are iterated, since another thread may be reading `other`.
        groups, jobs, defaults, settings = other._groups, other._jobs, other._defaults, other._settings.copy()
        fallbacks = other._fallbacks
        for place in filter(None, map(place_of, changed)):
            settings.pop(place, None)
        # The only other paths with one slash are the environments' own files.
        if stale := {
            path.rpartition(".")[0] for path in changed if path.startswith("schemas/") or path.count("/") == 1
        }:
            names = {stem.removeprefix("schemas/") for stem in stale}
            stale |= {GROUP_LIST} if self.group_names != other.group_names else set()
            groups = {name: group for name, group in groups.copy().items() if name not in names}
            jobs = {
                name: job
                for name, job in jobs.copy().items()
                if not (job.problems or f"jobs/{name}" in names or any(use.group in names for use in job.uses))
            }
            defaults = {file: read for file, read in defaults.copy().items() if stale.isdisjoint(read[0].consulted)}
            fallbacks = {file: read for file, read in fallbacks.copy().items() if stale.isdisjoint(read.consulted)}
            settings = {place: read for place, read in settings.items() if stale.isdisjoint(read.consulted)}
        self._groups, self._jobs, self._defaults, self._settings = groups, jobs, defaults, settings
        self._fallbacks = fallbacks

    def edited(self, changes: Mapping[str, bytes | None]) -> "Snapshot":
        """Return a Snapshot with these changes, which reuses the parsed documents that they do not affect."""
        result = Snapshot(InMemory(applied(self.contents, changes)), self.secrets)
        moved = [path for path in changes if (path in self.contents) != (path in result.contents)]
        result.layout.reuse(self.layout, moved)
        result.reuse(self, changes)
        return result

    def with_secrets(self, names: Iterable[str]) -> "Snapshot":
        """Return a Snapshot of the same documents in which these variables are also secret."""
        secrets = self.secrets.union(names)
        if secrets == self.secrets:
            return self
        result = Snapshot(self.documents, secrets)
        result.layout = self.layout
        if "contents" in vars(self):
            result.contents = self.contents
        return result

    def was_secret(self, variable: Variable, job: str | None) -> bool:
        """Return whether only other revisions mark the variable secret. `job` identifies a job's own variable."""
        return bool(self.secrets) and not variable.secret and global_name(variable.key, job) in self.secrets

    @cached_property
    def contents(self) -> Mapping[str, bytes]:
        """Return every document's bytes by its path."""
        return contents_of(self.documents)

    @cached_property
    def mentions(self) -> "TextSearch":
        from configsvc.documents.text_search import TextSearch  # An export does not need it.

        return TextSearch(self.contents)

    @cached_property
    def environment_names(self) -> dict[str, str]:
        """Return each environment's name as written, by its casefolded name."""
        listing = self.layout.listing("environments")
        return {name.casefold(): name for name in listing.names if listing.path(name) != PARTIAL}

    @cached_property
    def environments_with_fallbacks(self) -> list[str]:
        return [name for name in self.environment_names.values() if self.environment(name).fallbacks]

    @cached_property
    def group_names(self) -> dict[str, None]:
        return dict.fromkeys(name for name in self.layout.listing("schemas").files if name not in RESERVED_GROUPS)

    @property
    def job_names(self) -> dict[str, str]:
        return self.layout.listing("schemas/jobs").files

    def environment(self, name: str) -> Environment:
        """Return an environment by its name in any letter case. Raises Refusal if there is none."""
        canonical = self.environment_names.get(name.casefold())
        if canonical is None:
            raise Refusal(unknown("environment", name, self.environment_names.values()))
        if canonical not in self._environments:
            file = self.layout.path(f"environments/{canonical}")
            self._environments[canonical] = (
                read_environment(self.documents, file, canonical, self.environment_names, self.suggester)
                if file
                else Environment(canonical)
            )
        return self._environments[canonical]

    def lineage(self, name: str) -> tuple[list[str], list[Problem]]:
        """Return an environment's ancestors, oldest first, followed by itself, and the problems of their files."""
        environment = self.environment(name)
        names, problems = [environment.name], list(environment.problems)
        while environment.extends and environment.extends not in names:
            if len(names) > limits.NESTING:
                message = f"The chain of `extends` is over the limit of {limits.NESTING} levels."
                own = self.environment(name)
                return names[::-1], [*problems, Problem("limit", message, "Shorten it.", own.file, own.extends_line)]
            environment = self.environment(environment.extends)
            names.append(environment.name)
            problems += environment.problems
        if environment.extends:
            cycle = names[names.index(environment.extends) :]
            first = self.environment(min(cycle))
            start = cycle.index(first.name)
            message = f"Environments extend each other in a cycle: {' -> '.join(cycle[start:] + cycle[: start + 1])}."
            problems.append(Problem("cycle", message, "Remove one `extends`.", first.file, first.extends_line))
        return names[::-1], problems

    def group(self, name: str) -> Schema | None:
        if name not in self._groups and name in self.group_names:
            file = self.layout.listing("schemas").path(name)
            self._groups[name] = self._schema(file, name, is_job=False)
        return self._groups.get(name)

    def job(self, name: str) -> Schema | None:
        if name not in self._jobs and name in self.job_names:
            file = self.layout.listing("schemas/jobs").path(name)
            job = self._schema(file, name, is_job=True)
            self._jobs[name] = job._replace(problems=(*job.problems, *self._unknown_uses(job)))
        return self._jobs.get(name)

    def schema(self, label: str) -> Schema | None:
        """Return a group by its name, or a job by `jobs/NAME`."""
        return self.job(label.removeprefix("jobs/")) if label.startswith("jobs/") else self.group(label)

    def groups(self) -> list[Schema]:
        return [group for name in self.group_names if (group := self.group(name))]

    def jobs(self) -> list[Schema]:
        return [job for name in self.job_names if (job := self.job(name))]

    def customers(self, environment: str) -> list[str]:
        """Return the customers of an environment and of its ancestors."""
        if environment not in self._customers:
            self._customers[environment] = self._names_below("customers", environment)
        return self._customers[environment]

    def instances(self, environment: str, job: str) -> list[str]:
        return self._names_below(f"jobs/{job}", environment)

    def customer_jobs(self, environment: str, customer: str) -> list[str]:
        """Return the jobs for which a customer has overrides."""
        return self._names_below(f"customers/{customer}", environment)

    def places(self, environment: str) -> list[Place]:
        """Return where an environment has values, in its own files or as fallbacks, for existing groups and jobs."""

        def below(folder: str) -> Listing:
            return self.layout.listing(f"environments/{environment}{folder}")

        jobs, customers = below("/jobs"), below("/customers")
        places = [Place(environment, group=group) for group in below("").files if group in self.group_names]
        places += [Place(environment, job=job) for job in jobs.files]
        places += [Place(environment, job=job, instance=i) for job in jobs.folders for i in below(f"/jobs/{job}").files]
        places += [Place(environment, customer=customer) for customer in customers.files]
        for customer in customers.folders:
            places += [Place(environment, job=job, customer=customer) for job in below(f"/customers/{customer}").files]
        if environment in self.environments_with_fallbacks:
            own = self.environment(environment)
            places += [Place(environment, group.name) for group in self.groups() if group.gives_fallback_to(own)]
            places += [Place(environment, job=job.name) for job in self.jobs() if job.gives_fallback_to(own)]
            places = sorted(dict.fromkeys(places), key=lambda place: place.layer)
        return [place for place in places if place.job is None or place.job in self.job_names]

    def fallback_places(self, schema: Schema) -> list[Place]:
        """Return the place of a group or job in each environment that gets its fallback."""
        names = self.environments_with_fallbacks if schema.fallback else ()
        group, job = (None, schema.name) if schema.is_job else (schema.name, None)
        return [Place(name, group, job) for name in names if schema.gives_fallback_to(self.environment(name))]

    def scope(self, group: Schema | None = None, job: Schema | None = None) -> Scope:
        return Scope(self.group, self._used_by, self.group_names, self.environment_names, self.suggester, group, job)

    def defaults(self, schema: Schema) -> Settings:
        return self._defaults_and_rules(schema)[0]

    def rules(self, schema: Schema) -> tuple[list[Rule], list[Problem]]:
        """Return a schema's rules with their names bound, and the problems of those that could not be bound."""
        return self._defaults_and_rules(schema)[1]

    def rules_for(self, schema: Schema, keys: Iterable[str]) -> list[Rule]:
        """Return the schema's rules that apply when these variables are used, in their written order."""
        if not (rules := self.rules(schema)[0]):
            return []
        if schema.file not in self._rules_by_subject:
            positions: dict[str, list[int]] = {}
            for at, rule in enumerate(rules):
                for key in rule.subjects or [""]:
                    positions.setdefault(key, []).append(at)
            self._rules_by_subject[schema.file] = positions
        positions = self._rules_by_subject[schema.file]
        return [rules[at] for at in sorted({at for key in ("", *keys) for at in positions.get(key, ())})]

    def fallback(self, schema: Schema) -> Settings:
        """Return a schema's fallback values as it has them, for no particular environment."""
        if schema.fallback is None:
            return NO_SETTINGS
        if schema.file not in self._fallbacks:
            scope, consulted = self._recording_scope(*((None, schema) if schema.is_job else (schema, None)))
            consulted.add(f"schemas/{schema.label}")
            self._fallbacks[schema.file] = self._completed(read_fallback(scope), scope, consulted)
        return self._fallbacks[schema.file]

    def fallback_at(self, place: Place) -> Settings:
        """Return the fallback values that a place gets, including those that its own file replaces."""
        environment, group, job, instance, customer = place
        if instance or customer or self.environment_names.get(environment.casefold()) != environment:
            return NO_SETTINGS
        if not (own := self.environment(environment)).fallbacks:
            return NO_SETTINGS
        schema = self.job(job) if job else self.group(group or "")
        if schema is None or not schema.gives_fallback_to(own):
            return NO_SETTINGS
        fallback, scope = self.fallback(schema), self.scope(job=schema if job else None)
        definitions = {
            key: definition._replace(origin=definition.origin._replace(environment=environment))
            for key, definition in fallback.definitions.items()
            if (variable := scope.variable(key)) and applies(variable.environments, environment)
        }
        return fallback._replace(definitions=definitions)

    def settings(self, place: Place) -> Settings:
        """Return the values of a place: those in its file, and the fallback values that the file does not replace."""
        if place in self._with_fallbacks:
            return self._with_fallbacks[place]
        own, fallback = self.file_settings(place), self.fallback_at(place)
        if fallback is NO_SETTINGS:
            return own
        found = self._with_fallbacks[place] = Settings(
            fallback.definitions | own.definitions,
            (*fallback.problems, *own.problems),
            own.readable,
            tuple(sorted({*fallback.consulted, *own.consulted})),
        )
        return found

    def file_settings(self, place: Place) -> Settings:
        """Return the values in one file, which are empty if the file does not exist."""
        if place not in self._settings:
            file = self.layout.path(place.stem)
            if file is None:
                return NO_SETTINGS
            self._settings[place] = self.read_values(place, partial(read_settings, self.documents, file, place))
        return self._settings[place]

    def read_values(self, place: Place, read: Callable[[Scope], Settings]) -> Settings:
        """Read values that are meant for a place, with the names that are visible there."""
        scope, consulted = self._recording_scope(self.group(place.group or ""), self.job(place.job or ""))
        consulted |= {"schemas/" + name for name in (place.group, place.job and f"jobs/{place.job}") if name}
        settings = read(scope)
        if any(is_sealed(definition.source) for definition in settings.definitions.values()):
            settings = self._with_keys_checked(settings, place.environment)
            consulted.add(f"environments/{place.environment}")
        return self._completed(settings, scope, consulted)

    def rollouts(self, environment: str) -> Mapping[str, "Rollout"]:
        """Return an environment's own rollouts by name. Raises Refusal if there is no such environment."""
        environment = self.environment(environment).name
        if "rollouts" not in self.layout.listing(f"environments/{environment}").folders:
            return {}
        if environment not in self._rollouts:
            from configsvc.documents.rollouts import read_rollout  # Most exports do not need it.

            listing = self.layout.listing(f"environments/{environment}/rollouts")
            self._rollouts[environment] = {
                name: read_rollout(self, environment, name, listing.path(name)) for name in listing.files
            }
        return self._rollouts[environment]

    def _with_keys_checked(self, settings: Settings, environment: str) -> Settings:
        from configsvc.documents.sealed_values import sealed_to_other_keys  # Most exports do not need it.

        if environment.casefold() not in self.environment_names:
            return settings
        found = sealed_to_other_keys(settings.definitions, self.environment(environment))
        return settings._replace(problems=(*settings.problems, *found))

    def _defaults_and_rules(self, schema: Schema) -> tuple[Settings, tuple[list[Rule], list[Problem]]]:
        if schema.file not in self._defaults:
            scope, consulted = self._recording_scope(*((None, schema) if schema.is_job else (schema, None)))
            consulted.add(f"schemas/{schema.label}")
            defaults, rules, problems = read_defaults(scope), [], []
            for rule in schema.rules:
                try:
                    check = parse_expression(rule.check, scope)
                    rules.append(Rule(check, rule.message, rule.environments, schema.group, schema.file, rule.line))
                except BadValue as failure:
                    problems.append(failure.problem._replace(file=schema.file, line=rule.line))
                    consulted.add(GROUP_LIST)
            self._defaults[schema.file] = self._completed(defaults, scope, consulted), (rules, problems)
        return self._defaults[schema.file]

    def _recording_scope(self, group: Schema | None, job: Schema | None) -> tuple[Scope, set[str]]:
        """Return a scope, and a set to which it adds each group's schema that it looks a name up in."""
        consulted: set[str] = set()
        used = [f"schemas/{use.group}" for use in job.uses] if job else []

        def schema_of(name: str) -> Schema | None:
            consulted.add(f"schemas/{name}")
            return self.group(name)

        def used_by(job: Schema) -> UsedNames:
            consulted.update(used)
            used.clear()
            return self._used_by(job)

        return self.scope(group, job)._replace(schema_of=schema_of, used_by=used_by), consulted

    def _completed(self, settings: Settings, scope: Scope, consulted: set[str]) -> Settings:
        """Mark the definitions of variables that were once secret, and record the schemas that were consulted."""
        job = scope.job.name if scope.job else None
        for key, definition in settings.definitions.items() if self.secrets else ():
            if (variable := scope.variable(key)) and self.was_secret(variable, job):
                settings.definitions[key] = OnceSecret(*definition)
        if errors(settings.all_problems):
            consulted.add(GROUP_LIST)  # An error may suggest any group's name.
        return settings._replace(consulted=tuple(map(intern, sorted(consulted))))

    def _schema(self, file: str, name: str, is_job: bool) -> Schema:
        schema = read_schema(self.documents, file, name, is_job, self.environment_names, self.suggester)
        if schema.problems and self.layout.path(PARTIAL.removesuffix(".yaml")):
            # In a part of a project, a schema may name environments that are not there.
            return schema._replace(problems=tuple(p for p in schema.problems if p.code != "unknown-environment"))
        return schema

    def _used_by(self, job: Schema) -> UsedNames:
        """Return the names that a job uses.

        Only the last job is cached, since all would be as large as all contexts.
        """
        last = self._last_used
        if last is None or last[0] is not job:
            last = self._last_used = job, UsedNames.of(job, self.group)
        return last[1]

    def _names_below(self, folder: str, environment: str) -> list[str]:
        listings = [self.layout.listing(f"environments/{name}/{folder}") for name in self.lineage(environment)[0]]
        return sorted({name for listing in listings for name in listing.names})

    def _unknown_uses(self, job: Schema) -> list[Problem]:
        problems = []
        for use in job.uses:
            found = []
            if use.group not in self.group_names:
                found = [self.suggester.unknown("group", use.group, self.group_names)]
            elif use.names and (group := self.group(use.group)):
                missing = [name for name in use.names if name not in group.variables and group.readable]
                where = f"in the group {group.name}"
                found = [self.suggester.unknown("variable", name, group.variables, where) for name in missing]
            problems += [problem._replace(file=job.file, line=use.line) for problem in found]
        return problems
