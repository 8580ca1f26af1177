"""Set up what each page's examples need. Each function is named after its page, and its other parameters are fixtures.

A page without a function starts in the example workspace.
"""

import shutil

import trustme

from tests.docs.pages import blocks
from tests.support import talend
from tests.support.servers import running_server
from tests.support.shared import ROOT
from tests.support.workspaces import Folder


def example(reader):
    reader.folder.ok("init")


def _published(reader):
    example(reader)
    reader.folder.ok("push", "-m", "Start", env={"CTX_AUTHOR": "etl"})


def _served(reader, exits, *role):
    """Serve the example, allow the server to read Production's password, and return a token."""
    _published(reader)
    reader.folder.ok("allow", "--env", "Production", "file:environments/demo-password.txt")
    reader.real["https://ctx.example.com"] = exits.enter_context(running_server(None, cwd=reader.folder.root)).url
    return reader.folder.ok("token", "create", "reader", "--role", *role).out.strip()


def _database(reader, postgres, shown):
    url = postgres.create_database()
    reader.real[shown] = url.replace(f":{postgres.password}@", "@")
    reader.environ["PGPASSWORD"] = postgres.password
    return url


def getting_started(reader):
    reader.folder.root.rmdir()
    reader.folder = Folder(reader.home)
    del reader.environ["CTX_AUTHOR"]


def plugins(reader, sops):
    example(reader)
    sops.write(reader.folder.root / "secrets/prod.yaml", "db:\n  password: correct horse\n")
    reader.environ |= sops.environ


def access(reader):
    _published(reader)
    reader.real |= {"https://ctx.example.com": "https://127.0.0.1", "https://login.example.com": "https://127.0.0.1"}


def runs(reader):
    _published(reader)


repeating = runs


def rollouts(reader):
    _published(reader)
    reader.executable("load_employees.sh", 'test "$port" = 5432')
    reader.do("ctx run --env Production --job load_employees --customer acme -- ./load_employees.sh")


def approvals(reader):
    _published(reader)


def webhooks(reader):
    _published(reader)
    reader.folder.write({"ci-url.txt": "https://127.0.0.1/hook\n"})  # No server runs, so nothing is sent.


def reviewing(reader):
    example(reader)
    reader.do("git init -qb main; git add .; git -c user.name=etl -c user.email=etl@localhost commit -qm Start")


def publishing(reader, postgres):
    example(reader)
    _database(reader, postgres, "postgresql://ctx@db.example.com/ctx")
    _database(reader, postgres, "postgresql://ctx@db.example.com/ctx_new")
    reader.before["Merge other people's changes"] = lambda: reader.do("""
        ctx push -m Start
        cp -R . ../ann
        ctx -C ../ann set hr_db.pool_max=6 --env Test
        CTX_AUTHOR=ann ctx -C ../ann push -m "Give Test a larger pool"
    """)


def history(reader):
    _published(reader)
    reader.do("""
        ctx set hr_db.pool_max=6 --env Test
        CTX_AUTHOR=ann ctx push -m "Give Test a larger pool"
    """)


def deploying(reader, postgres):
    example(reader)
    _database(reader, postgres, "postgresql://ctx@db.example.com/ctx")
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    reader.folder.write(
        {
            "ca.pem": authority.cert_pem.bytes(),
            "chain.pem": certificate.cert_chain_pems[0].bytes(),
            "key.pem": certificate.private_key_pem.bytes(),
        }
    )
    reader.authority = reader.real["/etc/configsvc/ca.pem"] = str(reader.folder.root / "ca.pem")


def fetching(reader, exits):
    (reader.home / "token").write_text(_served(reader, exits, "runner", "--env=Production"))
    reader.real["/etc/etl/token"] = str(reader.home / "token")
    reader.folder = Folder(reader.home / "runner")


def python(reader, exits):
    fetching(reader, exits)
    reader.do("export CTX_URL=https://ctx.example.com CTX_TOKEN_FILE=/etc/etl/token")
    reader.executable("load_employees.sh", "ctx return nb_line=3")
    reader.prelude = "import sys\nreconfigure = lambda settings: sys.exit(settings.pool_max != 20)\n"


def http(reader, exits):
    reader.environ["CTX_TOKEN"] = _served(reader, exits, "admin")
    reader.environ |= {"CTX_URL": reader.real["https://ctx.example.com"], "no_proxy": "*"}


def vault(reader, vault):
    """Give the reader a Vault token that has only the policy shown on the page."""
    example(reader)
    vault.write("secret/staging/hr", {"password": "canary4711"})
    policy = next(block.text for block in blocks("vault") if block.language == "hcl")
    vault.call("PUT", "sys/policies/acl/manual", {"policy": policy})
    token = vault.call("POST", "auth/token/create", {"policies": ["manual"], "no_default_policy": True})
    reader.real |= {"https://vault.example.com:8200": vault.address, "hvs...": token["auth"]["client_token"]}


def running(reader):
    example(reader)
    reader.executable("load_employees.sh", 'test "$batch_size" = 5000')


def job_trees(reader):
    reader.folder = Folder(shutil.copytree(ROOT / "examples/trees", reader.home / "trees"))


def formats(reader):
    example(reader)
    reader.executable("load_employees/load_employees_run.sh", 'echo "$@" | grep -q "context_param batch_size=5000"')


def databases(reader, postgres):
    example(reader)
    url = reader.environ["CONTEXT_DB"] = postgres.create_database()
    name, user = url.rpartition("/")[2], f"etl_{url[-12:]}"
    columns = ", ".join(f"{column} text" for column in ("project", "job", "job_instance", "key", "value"))
    postgres.query(f"CREATE TABLE talend_context ({columns}); CREATE USER {user} PASSWORD 'canary4711'", None, name)
    reader.environ["CRM_PASSWORD"] = "canary4711"
    reader.real |= {"db.example.com/crm": f"127.0.0.1:{postgres.port}/{name}", "default: etl": f"default: {user}"}


def migrating(reader):
    def database(host, link=""):
        password = talend.variable("password", "enc:system.encryption.key.v1:AAAA", "Password", link)
        return [
            talend.variable("host", host, "String", link),
            talend.variable("port", "5432", "Integer", link),
            password,
            talend.variable("archive", f"sftp://etl:canary-{host != 'localhost':d}@files/orders", "String", link),
        ]

    group = talend.group("db", {"DEV": database("localhost"), "PRD": database("db1")})
    job = talend.job("load_orders", {"DEV": database("localhost", "db"), "PRD": database("db2", "db")})
    talend.save(reader.home / "project", talend.project("SHOP") | group | job)
    reader.folder.write({"old.properties": "host=db2\nport=5432\npassword=enc\narchive=sftp://etl:x@files/orders\n"})


def import_sources(reader):
    reader.folder.write(
        {
            "etl/kettle.properties": "region=emea\n",
            "etl/load_sales.kjb": "<job><entries><entry><sql>${region}</sql></entry></entries></job>",
            "Default.properties": "rate=1\n",
            ".env.production": "RATE=2\n",
            "context.txt": "currency;EUR\n",
            "config/default.yaml": "retries: 1\n",
            "config/dev.yaml": "log: {level: debug}\n",
            "config/prod.yaml": "log: {level: info}\n",
            "settings.toml": "[default]\nworkers = 1\n[development]\n[production]\nworkers = 8\n",
            "variables.json": '{"bucket": "sales"}',
        }
    )


readme = reviewing
