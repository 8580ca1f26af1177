"""Random edits, pushes, pulls and rollbacks from several workspaces, against a model made of dictionaries."""

import tempfile
from pathlib import Path

import yaml
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.support.team import SCHEMA, Team

FILES = ["environments/Dev/g.yaml", "environments/Test/g.yaml"]
KEYS = [(file, name) for file in FILES for name in "ab"]
DESKS = st.integers(0, 2)


def values(texts):
    return {(file, name): (yaml.safe_load(texts[file]) or {}).get(name) for file, name in KEYS}


def merged(base, mine, theirs, keep):
    """The values, and whether any conflict."""
    clashes = {key for key in KEYS if base[key] != mine[key] != theirs[key] != base[key]}
    taken = {key for key in KEYS if mine[key] == base[key] or (key in clashes and keep == "theirs")}
    return {key: (theirs if key in taken else mine)[key] for key in KEYS}, bool(clashes)


class Editors(RuleBasedStateMachine):
    """Every edit writes a number that was never used, so that a lost one cannot be mistaken for another."""

    def __init__(self, team):
        super().__init__()
        self.team = team
        files = {SCHEMA: "variables:\n  a: {type: int}\n  b: {type: int}\n"} | dict.fromkeys(FILES, "a: 0\nb: 0\n")
        self.desks = [team.founder("ann", files), team.joiner("bob"), team.joiner("cat")]
        self.history = [None, dict.fromkeys(KEYS, 0)]
        self.bases = [1, 1, 1]
        self.drafts = [self.history[1]] * 3
        self.edits = 0

    def publish(self, content):
        if content != self.history[-1]:
            self.history.append(content)
        return len(self.history) - 1

    @rule(desk=DESKS, key=st.sampled_from(KEYS), then_push=st.booleans())
    def edit(self, desk, key, then_push):
        self.edits += 1
        draft = self.drafts[desk] = self.drafts[desk] | {key: self.edits}
        line_end = "\r\n" if desk == 2 else "\n"
        self.desks[desk].write({key[0]: "".join(f"{n}: {draft[key[0], n]}{line_end}" for n in "ab").encode()})
        if then_push:
            self.push(desk)

    @rule(desk=DESKS)
    def push(self, desk):
        draft = self.drafts[desk]
        if merged(self.history[self.bases[desk]], draft, self.history[-1], "theirs")[0] != draft:
            assert "would undo" in self.desks[desk].refused()
        else:
            self.bases[desk] = self.publish(draft)
            assert self.desks[desk].push() == self.bases[desk]

    @rule(desk=DESKS, keep=st.sampled_from([None, "mine", "theirs"]))
    def pull(self, desk, keep):
        result, conflicts = merged(self.history[self.bases[desk]], self.drafts[desk], self.history[-1], keep)
        if conflicts and not keep:
            assert "conflict" in self.desks[desk].refused("pull")
        else:
            self.desks[desk].ok("pull", *(["--keep", keep] if keep else []))
            self.drafts[desk], self.bases[desk] = result, len(self.history) - 1

    @rule(back=st.integers(1, 3))
    def roll_back(self, back):
        target = max(len(self.history) - 1 - back, 1)
        assert self.team.roll_back(target) == self.publish(self.history[target])

    @invariant()
    def the_files_are_the_models(self):
        assert [values({file: desk.text(file) for file in FILES}) for desk in self.desks] == self.drafts

    def teardown(self):
        assert [values(self.team.published(n)) for n in range(1, len(self.history))] == self.history[1:]


def test_no_edit_is_lost(tmp_path, database_url):
    def editors():
        root = Path(tempfile.mkdtemp(dir=tmp_path))
        return Editors(Team(root, database_url, project=root.name))

    run_state_machine_as_test(editors, settings=settings(max_examples=8, stateful_step_count=30))
