"""Time every page in a project of the usual size and in one ten times as large. It starts a server for each.

python -m benchmarks.pages
"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack

from benchmarks import estate
from benchmarks.measure import meets
from tests.support.forms import filled, parsed
from tests.support.servers import Hosted, running_server
from tests.support.sign_in import signed_in

ROUNDS, GOAL = 7, 3
PAGES = (
    "",
    "groups/g{n}",
    "search?q=g{n}.production",
    "search?q=pool",
    "search?q=customer",
    "search?q=type",
    "jobs",
    "jobs/job{n}?env=Production&customer=customer{n}",
    "values/g{n}.g{n}_pool_max?env=Production",
    "compare?old=Staging&new=Production",
    "compare?old=Production&old_at=1&new=Production",
    "history",
    "history/1",
    "history/{head}",
    "blame/g{n}?env=Production",
    "rollback?to={before}",
    "rollback?to={before}&env=Production",
    "rollback?to={before}&group=g{n}",
    "changes",
    "changes/1",
    "audit",
    "access",
)


class Visitor:
    def __init__(self, project: Hosted, scale: int) -> None:
        self.project = project.publish(estate.documents(scale))
        start = time.perf_counter()
        self.browser, self.root = signed_in(project), f"/ui/{project.name}/"
        self.signing_in = time.perf_counter() - start
        """Includes the first page, which loads the project."""
        self.head, self.edits = 1, 0

    def publish(self, n: int) -> None:
        """Publish directly to the database, so that the server has not seen the revision."""
        self.edits += 1
        self.project.publish({f"environments/Production/g{n}.yaml": f"g{n}_host: h{self.edits}\ng{n}_user: etl\n"})
        self.head = self.project.direct.head().number

    def open(self, path: str, n: int) -> float:
        start = time.perf_counter()
        self.browser.get(self.root + path.format(n=n, head=self.head, before=self.head - 1)).raise_for_status()
        return time.perf_counter() - start

    def send(self, path: str, **form: object) -> float:
        start = time.perf_counter()
        reply = self.browser.post(self.root + path, data={"csrf": self.browser.csrf, **form})
        if 'class="preview"' in reply.text:
            reply = filled(parsed(reply), "Save").send(self.browser)
        reply.raise_for_status()
        return time.perf_counter() - start

    def save(self, n: int, where: str) -> float:
        self.edits += 1
        return self.send(f"values/g{n}.g{n}_setting0?{where}", base=self.head, text=f"edit {self.edits}")


FORMS = {
    "a save, with the page after it": lambda visitor, n: visitor.save(n, "env=Production"),
    "a save for a customer": lambda visitor, n: visitor.save(n, f"env=Staging&customer=customer{n}"),
    "a save that becomes a request": lambda visitor, n: visitor.save(n, "env=Test"),
    "a promotion's preview": lambda visitor, n: visitor.send(
        "promote/preview", old="Staging", new="Development", names=f"g{n}.g{n}_setting1///"
    ),
}


def judge(what: str, rounds: list[list[float]]) -> bool:
    usual, large = map(statistics.median, zip(*rounds, strict=True))
    return meets(f"{what[:44]} ({usual * 1000:,.0f}, {large * 1000:,.0f} ms)", large / usual, GOAL)


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        servers = {scale: stack.enter_context(running_server(f"sqlite:///{folder}/{scale}.db")) for scale in (1, 10)}
        visitors = [Visitor(server.project(), scale) for scale, server in servers.items()]
        met = [judge("signing in to a new server", [[visitor.signing_in for visitor in visitors]])]
        for visitor in visitors:
            visitor.project.direct.changes.protect("Test", 1, "etl")

        def after_a_push(act, n: int) -> list[float]:
            for visitor in visitors:
                visitor.publish(n)
            return [act(visitor, n) for visitor in visitors]

        met += [judge(what, [after_a_push(act, n) for n in range(ROUNDS)]) for what, act in FORMS.items()]
        for path in PAGES:
            first, later = [], []
            for n in range(10, 10 + ROUNDS):
                first.append(after_a_push(lambda visitor, n, path=path: visitor.open(path, n), n))
                later.append([visitor.open(path, n) for visitor in visitors])
            met += [judge(f"/{path}", first), judge("  again", later)]
        return all(met)


if __name__ == "__main__":
    sys.exit(not main())
