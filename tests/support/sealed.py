"""Age keys, and a project whose passwords are sealed to them."""

from configsvc.providers.sealed import generate_key, seal

FIRST, SECOND, THIRD = (generate_key() for _ in range(3))
PASSWORD = "sealed-canary-7Qx"
PROD, PROD_DB = "environments/Prod.yaml", "environments/Prod/db.yaml"


def seal_to(*keys):
    return f"seal_to: [{', '.join(key.public for key in keys)}]\n"


def sealed(text, *keys):
    """Returns the value as a document has it."""
    return f'{{sealed: "{seal(text, [key.public for key in keys])}"}}'


def prod(*keys, password=PASSWORD):
    """Returns the files of the environment Prod, with its password sealed to these keys."""
    return {PROD: seal_to(*keys), PROD_DB: f"host: prod\npassword: {sealed(password, *keys)}\n"}


def sealed_project(*keys):
    return {"schemas/db.yaml": "variables:\n  host: {}\n  password: {secret: true}\n", **prod(*keys)}


def holding(key):
    return {"CTX_AGE_KEY": key.private}
