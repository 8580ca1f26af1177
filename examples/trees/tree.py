"""A tree in Python. This file is the parent, and when started with an argument, the child."""

import sys
from pathlib import Path

import configsvc


def parent() -> None:
    outcome = configsvc.run(
        [sys.executable, __file__, "child"],
        "Production",
        job="greet",
        set={"CUSTOMER_NAME": "Acme"},
        directory=Path(__file__).parent,
    )
    print(outcome.status, outcome.returned)


def child() -> None:
    name = configsvc.fetch(job="greet")["CUSTOMER_NAME"]
    configsvc.set_variable("mycount", len(name), scope="root")
    configsvc.return_row({"nb_line": configsvc.get_variable("mycount")})


if __name__ == "__main__":
    child() if sys.argv[1:] else parent()
