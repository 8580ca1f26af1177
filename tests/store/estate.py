"""A project in which everything that is not Development's, acme's or load's carries a word to search for."""

from tests.support.team import Desk

SCHEMA = "schemas/db.yaml"
DEV, PROD = "environments/Development/db.yaml", "environments/Production/db.yaml"
FILES = {
    SCHEMA: """
        variables:
          host: {distinct: true}
          port: {type: port, default: 5432}
          pool: {type: int, default: 4}
          area: {default: core}
        rules:
          - {check: pool > 1, environments: [Production]}
    """,
    "schemas/jobs/load.yaml": "uses: [db]\n",
    "schemas/jobs/otherjob.yaml": "uses: [db]\n",
    DEV: "host: localhost\npool: 1\n",
    PROD: "host: prodword.example.com\npool: 10\n",
    "environments/Production/jobs/load.yaml": "db.pool: 20\n",
    "environments/Production/jobs/otherjob.yaml": "db.area: otherjobword\n",
    "environments/Production/customers/acme.yaml": "db.host: acmeword\n",
    "environments/Production/customers/othercustomer.yaml": "db.host: othercustomerword\n",
    "environments/Hiddenenv/db.yaml": "host: hiddenword\n",
}
DEVELOPMENT = {"environments": ["Development"]}


def desk(root, hosted, *roles, **scope):
    """Return a workspace with a token for these roles, or an admin's by default."""
    token = hosted.new_token(*roles, **scope) if roles else hosted.token
    return Desk(root, hosted.environ | {"CTX_TOKEN": token}, "someone")


def published(hosted):
    store = hosted.direct
    tree = store.tree(number := store.head().number)
    contents = store.contents(number, set(tree.values()))
    return {path: contents[digest].decode() for path, digest in tree.items()}


def push(hosted, token, changes):
    body = {"parent": hosted.direct.head().number, "message": "Try", "changes": changes}
    return hosted.request("POST", "revisions", token, json=body)


def codes(reply):
    return [problem["code"] for problem in reply.json()["problems"]]
