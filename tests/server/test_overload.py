"""A real worker with more requests than its queue holds."""

import http.client
import json
import resource
from collections import Counter
from contextlib import ExitStack, closing

from configsvc.server.settings import QUEUED_REQUESTS
from tests.server.estate import metric
from tests.support.processes import wait_until
from tests.support.servers import running_server

SLOW = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(a, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(b, a + b)).size() + n"


def test_each_request_gets_its_own_context_or_a_503_that_says_when_to_retry(tmp_path):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    slow = "".join(f"  v{n}: {{type: int, default: {{expr: '{SLOW}'}}}}\n" for n in range(100))
    files = {"schemas/g.yaml": f"variables:\n  n: {{type: int, default: 0}}\n{slow}", "environments/Prod.yaml": ""}
    outcomes = Counter()
    with running_server(f"sqlite:///{tmp_path}/store.db") as server, ExitStack() as stack:
        project, address = server.project().publish(files), server.url.removeprefix("http://")
        connections = []
        for n in range(QUEUED_REQUESTS + 1000):
            connections.append(stack.enter_context(closing(http.client.HTTPConnection(address, timeout=60))))
            path = f"/v1/projects/{project.name}/environments/Prod/context?set=n={n}"
            connections[-1].request("GET", path, headers={"Authorization": f"Bearer {project.token}"})
        for n, connection in enumerate(connections):
            reply = connection.getresponse()
            body = json.load(reply)
            if reply.status == 200:
                assert body["values"]["v99"] == 10 + n
            else:
                assert (reply.headers["Retry-After"], body["problems"][0]["code"]) == ("1", "overloaded")
            outcomes[reply.status] += 1
        assert outcomes.keys() == {200, 503}
        wait_until(lambda: metric(project, "ctx_overloads_total") == outcomes[503], "every refusal is counted")
