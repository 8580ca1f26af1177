"""What a workspace says of one group before an import, indexed so that each question takes constant time."""

from collections import defaultdict

from configsvc.importers.inference import exported
from configsvc.model.data import as_text
from configsvc.model.definitions import Definition, Layer, Literal, inputs, references
from configsvc.model.layout import Place
from configsvc.model.schemas import Schema
from configsvc.model.snapshot import Snapshot
from configsvc.model.splice import Editable
from configsvc.model.variables import Variable, applies
from configsvc.model.yaml_text import Plain
from configsvc.resolve.layers import Layers
from configsvc.resolve.plan import Selection


class Existing:
    def __init__(self, snapshot: Snapshot, schema: Schema, environment: str) -> None:
        self._snapshot = snapshot
        self._schema = schema
        self._environment = environment
        self._layers = Layers(snapshot, Selection(environment))
        self._data: dict[str, dict[str, Plain]] = {}
        everywhere = snapshot.environment_names.values()
        self.environments = [name for name in everywhere if applies(schema.environments, name)]
        self._has_heirs = any(snapshot.environment(name).extends for name in self.environments)
        self.variables = schema.variables
        self.file = snapshot.layout.path_for(Place(environment, schema.name).stem)
        self.os_variables: dict[str, tuple[str | None, str]] = {}
        """For each that is referred to, the file and the variable that do so."""
        self._definitions: dict[str, list[Definition]] = defaultdict(list)
        self._inputs: set[str] = set()
        layers = [snapshot.settings(place) for name in everywhere for place in snapshot.places(name)]
        for settings in [*map(snapshot.defaults, snapshot.groups() + snapshot.jobs()), *layers]:
            for key, definition in settings.definitions.items():
                self._note(key, definition)

    def _note(self, key: str, definition: Definition) -> None:
        self._definitions[key].append(definition)
        if definition.origin.layer is Layer.DEFAULT:
            self._inputs.update(inputs(definition.source))
        for reference in references(definition.source):
            self.os_variables[reference.target] = definition.origin.file, key

    @property
    def written(self) -> dict[str, Plain]:
        """The environment's own file for the group, whether or not its entries are valid."""
        return self._read(self.file)

    def own(self, name: str) -> Definition | None:
        return next((d for d in self._definitions[f"{self._schema.name}.{name}"] if d.origin.file == self.file), None)

    def can_become_text(self, variable: Variable) -> bool:
        """Only a bare type, as an import infers it, gives way; and only if no other export would change."""
        bare = Variable(variable.key, variable.file, variable.line, variable.type)
        if variable._replace(per_environment=None, environments=None, description="") != bare:
            return False
        for definition in self._elsewhere(variable):
            written = self._read(definition.origin.file or "")
            text = written.get(variable.key, written.get(variable.name))
            if definition.origin.layer is Layer.DEFAULT or not isinstance(text, str) or exported(text, bare) != text:
                return False
        return True

    def is_per_environment(self, variable: Variable, text: str) -> bool:
        """Whether to mark it so, which must not cut off an environment that inherits it."""
        if variable.per_environment is not None or self._has_heirs:
            return False
        sources = [d.source for d in self._elsewhere(variable) if d.origin.layer is Layer.GROUP]
        return any(isinstance(source, Literal) and as_text(source.data) != text for source in sources)

    def is_left_over(self, variable: Variable, inherits: bool) -> bool:
        """Whether a variable that the source lacks has no reason to exist in this environment."""
        is_given_elsewhere = variable.parameter or variable.per_customer
        if is_given_elsewhere or not variable.required or variable.key in self._inputs:
            return False
        origins = [definition.origin for definition in self._layers.entry(self._schema, variable).definitions]
        return not any(inherits or origin.environment in (None, self._environment) for origin in origins)

    def _elsewhere(self, variable: Variable) -> list[Definition]:
        return [definition for definition in self._definitions[variable.key] if definition.origin.file != self.file]

    def _read(self, file: str) -> dict[str, Plain]:
        if file not in self._data:
            self._data[file] = Editable(file, self._snapshot.documents.read(file)).data
        return self._data[file]
