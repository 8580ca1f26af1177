"""Every page at ten times the usual estate, against the usual one. It starts its own server.

python -m benchmarks.pages
"""

import statistics
import sys
import tempfile
import time

from benchmarks import estate
from benchmarks.measure import meets
from tests.support.servers import Hosted, running_server
from tests.support.sign_in import signed_in

ROUNDS, GOAL = 7, 3
PAGES = (
    "",
    "groups/g7",
    "search?q=g7.production",
    "search?q=pool",
    "jobs",
    "jobs/job8?env=Production&customer=customer3",
    "values/g7.g7_pool_max?env=Production",
    "compare?old=Staging&new=Production",
    "compare?old=Production&old_at=1&new=Production",
    "history",
    "history/1",
    "history/2",
    "blame/g7?env=Production",
    "rollback?to=1",
    "changes",
    "changes/1",
    "audit",
    "access",
)


class Visitor:
    def __init__(self, project: Hosted, scale: int) -> None:
        project.publish(estate.documents(scale))
        self.browser, self.root = signed_in(project), f"/ui/{project.name}/"
        self.project = project
        self.saves = 0

    def open(self, path: str) -> float:
        start = time.perf_counter()
        self.browser.get(self.root + path).raise_for_status()
        return time.perf_counter() - start

    def save(self, environment: str) -> float:
        self.saves += 1
        form = {"csrf": self.browser.csrf, "base": self.project.direct.head().number, "text": f"edit {self.saves}"}
        start = time.perf_counter()
        reply = self.browser.post(f"{self.root}values/g7.g7_setting0?env={environment}", data=form)
        reply.raise_for_status()
        return time.perf_counter() - start


def report(what: str, usual: float, large: float) -> None:
    print(f"{what:<60}{large / usual:>9,.2f}  {usual * 1000:,.0f} ms, {large * 1000:,.0f} ms")


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder, running_server(f"sqlite:///{folder}/store.db") as server:
        visitors = [Visitor(server.project(), scale) for scale in (1, 10)]
        report("a save, with the page after it", *(visitor.save("Production") for visitor in visitors))
        for visitor in visitors:
            visitor.project.direct.changes.protect("Test", 1, "etl")
            visitor.save("Test")
        print("The first view, which may parse documents that no page has needed yet:")
        for path in PAGES:
            report(f"/{path}", *(visitor.open(path) for visitor in visitors))
        print("Later views:")
        met = []
        for path in PAGES:
            rounds = [[visitor.open(path) for visitor in visitors] for _ in range(ROUNDS)]
            usual, large = map(statistics.median, zip(*rounds, strict=True))
            met.append(meets(f"/{path[:42]} ({usual * 1000:,.0f}, {large * 1000:,.0f} ms)", large / usual, GOAL))
        return all(met)


if __name__ == "__main__":
    sys.exit(not main())
