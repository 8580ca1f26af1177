"""Fetch thousands of different contexts at once from the two replicas, as jobs do that a scheduler starts together."""

import asyncio
import json

from benchmarks.soak.clients import Client, Failed, failed_reply
from benchmarks.soak.oracle import MANY, Selection
from benchmarks.soak.records import NO_CONNECTION, REPLICAS, Answer, Burst
from benchmarks.soak.runners import context_path
from benchmarks.storm.http import NO_REPLY, request, run, send_once

_LEAVING_SHARE = 0.1
"""This share of the clients leave within a second, which must not harm those that wait for the same work."""
_PATIENCE_SECONDS = 30


class Scheduler(Client):
    pause = 8.0

    def turn(self) -> None:
        async def burst() -> None:
            await asyncio.gather(*map(self._start_job, self.chance.sample(MANY, len(MANY))))

        start = self.cluster.now()
        run(burst())
        self.records.bursts.append(Burst(start, self.cluster.now()))

    async def _start_job(self, selection: Selection) -> None:
        leaves, replica = self.chance.random() < _LEAVING_SHARE, self.chance.choice(REPLICAS)
        url, headers = f"http://127.0.0.1:{self.cluster.ports[replica]}", {"Authorization": f"Bearer {self._token}"}
        with self.attempt(selection.has_secrets) as start:
            try:
                async with asyncio.timeout(self.chance.random() if leaves else _PATIENCE_SECONDS):
                    reply = await send_once(url, request(f"/v1/projects/default/{context_path(selection)}", headers))
            except TimeoutError:
                if leaves:
                    return
                raise Failed("no reply", f"It waited for {_PATIENCE_SECONDS} s.", replica=replica) from None
            if reply is NO_REPLY:
                raise Failed(NO_CONNECTION, "", replica=replica)
            if reply.status != 200:
                raise failed_reply(reply.status, reply.header("Retry-After"), reply.body.decode(), replica)
            body = json.loads(reply.body)
            answer = Answer(self.name, selection, start, self.cluster.now(), body["revision"], body["values"])
            self.records.answers.append(answer)
