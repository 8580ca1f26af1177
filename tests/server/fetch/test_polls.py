"""When a watched secret is read again."""

import asyncio
import time

from configsvc.model.definitions import Reference
from configsvc.providers.vault.secrets import SecretPath
from configsvc.server.fetch.polls import Polls


def test_secrets_that_are_due_together_take_turns_for_each_store(monkeypatch):
    polls, pauses, yield_once = Polls(30), [], asyncio.sleep
    due = [Reference("ssm", "/a"), Reference("ssm", "/b"), Reference("aws", "a"), Reference("ssm", "/c")]
    recent, vault = Reference("ssm", "/recent"), SecretPath("secret/a", None)
    for target in (*due, recent, vault):
        polls.record(target, 1, until=970 if target in due else 990)

    async def sleep(seconds):
        pauses.append(seconds)
        await yield_once(0)

    async def ask():
        return await asyncio.gather(*map(polls.wait_for_turn, [*due, due[1], recent, vault]))

    monkeypatch.setattr(time, "monotonic", lambda: 1000)
    monkeypatch.setattr(asyncio, "sleep", sleep)

    assert asyncio.run(ask()) == [True, True, True, True, False, False, True]
    assert pauses == [0, 0.5, 0, 1]
    assert [polls.is_unchanged(target, 1) for target in (recent, due[0], vault)] == [True, False, False]
