"""Warnings about a change that only the store can give: whom it strands, and what in it was rejected before."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from configsvc.model.problems import Problem
from configsvc.model.text import counted
from configsvc.review.merge import changed
from configsvc.service.allowances import patterns_for
from configsvc.service.proposals import Edits, Subjects, overlap
from configsvc.service.publishing import Prepared
from configsvc.store.access import Access
from configsvc.store.requests import Filed

_NAMED = 10


def stranded(prepared: Prepared, access: Access, now: datetime) -> Iterator[Problem]:
    """Tokens and allowances go by an environment's name, and a push must not grant anything, so they do not follow."""
    gone = [name for key, name in prepared.old.environment_names.items() if key not in prepared.new.environment_names]
    if not gone:
        return
    state = access.state()
    grants = [token.grant for token in state.tokens.values() if token.state(now) == "active"]
    for name in gone:
        tokens = sum(1 for grant in grants if grant.environments and grant.covers(name))
        allowances = len(patterns_for(state.allowances, name))
        if tokens or allowances:
            message = (
                f"This renames or removes {name}, and its runners can then fetch nothing. That name keeps "
                f"{counted(tokens, 'live token')} and {counted(allowances, 'allowance')}."
            )
            hint = (
                "For a new name, an admin runs `ctx token create` and `ctx allow`, and runners take the new name and "
                f"token. Clear the old ones with `ctx token revoke` and `ctx allow --env {name} --remove`."
            )
            yield Problem("stranded-runners", message, hint, environment=name, warning=True)


def rejected_before(
    changes: Edits, subjects: Subjects, rejected: Iterable[Filed], documents: Callable[[int], Edits]
) -> Iterator[Problem]:
    """A rejected edit stays in its pusher's files, and so comes along with the next push."""
    for old in rejected:
        id = old.request.id
        if overlap(old.subjects, subjects) and (names := _repeated(changes, subjects, documents(id), old.subjects)):
            more = f" and {len(names) - _NAMED} more" if names[_NAMED:] else ""
            message = (
                f"This repeats a change of request {id}, which {old.request.closed_by} rejected: "
                f"{', '.join(names[:_NAMED])}{more}."
            )
            hint = f"See why with `ctx change show {id}`. If it is not meant, take it out of the files and push again."
            yield Problem("rejected-before", message, hint, warning=True)


def _repeated(changes: Edits, subjects: Subjects, old: Edits, old_subjects: Subjects) -> list[str]:
    """What both change, to the same result."""
    found = []
    for path in sorted(subjects.keys() & old_subjects.keys()):
        if shared := [name for name in subjects[path] if name in old_subjects[path]]:
            differing = set(changed(path, old.get(path) or b"", changes[path] or b""))
            found += [f"{name} in {path}" for name in shared if name not in differing]
        elif old.get(path) == changes[path]:
            found.append(path)
    return found
