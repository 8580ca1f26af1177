"""Read `ctx.yaml`, which names a workspace's store and project, and the encoding of its users' files."""

import os
from typing import NamedTuple

from configsvc.documents.misspelt_names import misspelt_yaml, unread_file
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.workspace.folder import Workspace


class Settings(NamedTuple):
    store: str | None = None
    project: str | None = None
    encoding: str | None = None


def read_settings(workspace: Workspace) -> Settings:
    file = next((name for name in ("ctx.yaml", "ctx.yml") if os.path.lexists(workspace.root / name)), None)
    if file is None:
        for name in Workspace(workspace.root).entries(""):
            if name.startswith("ctx.") and (meant := misspelt_yaml(name)) in ("ctx.yaml", "ctx.yml"):
                raise Refusal(unread_file(name, meant))
        return Settings()
    from configsvc.documents.schema_reader import read_encoding, read_root
    from configsvc.documents.yaml.fields import Fields, Reporter
    from configsvc.model.passwords import holds_password

    problems: list[Problem] = []
    root = read_root(workspace, file, "store: postgresql://db.example.com/ctx", problems)
    fields = root and Fields(root, Settings._fields, Reporter(problems, file))
    settings = Settings(fields.text("store"), fields.text("project"), read_encoding(fields)) if fields else Settings()
    if fields and holds_password(settings.store):
        hint = "Give it in PGPASSWORD or ~/.pgpass, or the whole URL in CTX_DATABASE_URL."
        fields.invalid("store", "This file is committed, so the store's URL cannot hold a password.", hint)
    refuse_errors(problems)
    return settings
