"""Write a group's schema for an import: the group and each variable exist in the environments that have a value."""

from collections.abc import Collection

from configsvc.model.snapshot import Snapshot
from configsvc.model.spans import Keys
from configsvc.model.variables import Variable, applies
from configsvc.model.yaml_text import Plain, flow
from configsvc.workspace.draft import Draft


def admit(draft: Draft, group: str, environment: str) -> bool:
    """Make a group exist in an environment, and in no other than before. Gives whether it was there already."""
    snapshot = Snapshot(draft.after)
    schema, everywhere = snapshot.group(group), snapshot.environment_names.values()
    if schema and applies(schema.environments, environment):
        return True
    names = [*(schema.environments or () if schema else ()), environment]
    with draft.edit(snapshot.layout.path_for(f"schemas/{group}")) as document:
        document.change({("environments",): _restriction(names, everywhere)})
    return False


class Declarations:
    """Changes to the variables of a schema, gathered so that they cost one edit."""

    def __init__(self, environment: str, group_environments: list[str]) -> None:
        self._environment = environment
        self._everywhere = group_environments
        self.changes: dict[Keys, str | None] = {}

    def add(self, name: str, **options: Plain) -> None:
        if len(self._everywhere) > 1:
            options["environments"] = [self._environment]
        self.changes["variables", name] = flow(options)

    def set_option(self, variable: Variable, option: str, value: str | None) -> None:
        self.changes["variables", variable.name, option] = value

    def include(self, variable: Variable) -> None:
        if not applies(variable.environments, self._environment):
            names = [*self._others(variable), self._environment]
            self.set_option(variable, "environments", _restriction(names, self._everywhere))

    def exclude(self, variable: Variable) -> bool:
        """Gives whether that changed anything. A variable is never taken out of its last environment."""
        names = self._others(variable)
        if not names or not applies(variable.environments, self._environment):
            return False
        self.set_option(variable, "environments", _restriction(names, self._everywhere))
        return True

    def _others(self, variable: Variable) -> list[str]:
        return [name for name in self._everywhere if name != self._environment and applies(variable.environments, name)]


def _restriction(names: list[str], everywhere: Collection[str]) -> str | None:
    return None if set(names) >= set(everywhere) else flow([*sorted(names)])
