"""The `mariadb` fixture: a throwaway MariaDB on loopback that asks for passwords, and truncates without complaint."""

import os
import secrets
import signal
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pymysql
import pytest
import trustme

from tests.support.processes import program, serving


class MariaDB:
    user = "admin"

    def __init__(self, port, password, authority):
        self.port = port
        self.password = password
        self.authority = authority
        """The file of the authority behind its certificate, which is for 127.0.0.1."""

    def url(self, database="mysql"):
        return f"mysql://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def query(self, statement, parameters=None, database=None):
        """Runs a statement as the superuser and gives its rows."""
        login = {"host": "127.0.0.1", "port": self.port, "user": self.user, "password": self.password}
        connection = pymysql.connect(**login, database=database, autocommit=True, ssl_disabled=True, read_timeout=30)
        with closing(connection), connection.cursor() as cursor:
            cursor.execute(statement, parameters)
            return list(cursor.fetchall())

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(6)}"
        self.query(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return self.url(name)

    def is_ready(self):
        try:
            return bool(self.query("SELECT 1"))
        except pymysql.MySQLError:
            return False


@pytest.fixture(scope="session")
def mariadb():
    server, install = program("mariadbd", "/usr/sbin"), program("mariadb-install-db")
    password, authority = secrets.token_hex(12), trustme.CA()
    with tempfile.TemporaryDirectory(prefix="configsvc-mariadb-") as name:
        folder = Path(name)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        grant = f"GRANT ALL ON *.* TO {MariaDB.user}@'%' IDENTIFIED BY '{password}' WITH GRANT OPTION;\n"
        (folder / "init.sql").write_text(grant)
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M", "--skip-name-resolve"]
        common += ["--innodb-flush-log-at-trx-commit=0", *(["--user=root"] if os.geteuid() == 0 else [])]
        subprocess.run([install, *common, "--skip-test-db"], check=True, capture_output=True)
        options = [f"--socket={folder}/socket", f"--init-file={folder}/init.sql", "--sql-mode="]
        options += [f"--ssl-cert={folder}/server.pem", f"--ssl-key={folder}/server.pem"]
        with serving(
            lambda port: [server, *common, *options, "--bind-address=127.0.0.1", f"--port={port}"],
            lambda port: MariaDB(port, password, None).is_ready(),
            folder / "mariadb.log",
            signal.SIGTERM,
        ) as port:
            yield MariaDB(port, password, folder / "ca.pem")
