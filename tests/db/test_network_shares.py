"""A SQLite store on a network share. The folder is a local one, which a made-up table of mounts calls a share."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from configsvc.db.network_shares import Share, network_share


@pytest.fixture
def mount(tmp_path_factory, monkeypatch):
    table = tmp_path_factory.mktemp("proc") / "mounts"
    monkeypatch.setattr("configsvc.db.network_shares.MOUNT_TABLE", table)
    return lambda *rows: table.write_text("".join(f"source {row} 0 0\n" for row in ("/ ext4 rw", *rows)))


def journal(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA journal_mode").fetchone()[0]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param([r"/mnt/my\040team nfs4 rw,local_lock=none"], Share("nfs4", True), id="nfs"),
        pytest.param(["/mnt nfs rw,nolock"], Share("nfs", False), id="nfs-without-locks"),
        pytest.param(["/mnt cifs rw,nobrl"], Share("cifs", False), id="smb-without-locks"),
        pytest.param(["/mnt fuse.sshfs rw"], Share("fuse.sshfs", False), id="sshfs"),
        pytest.param(["/mnt autofs rw", "/mnt cifs rw"], Share("cifs", True), id="automounted"),
        pytest.param(["/mnt/my nfs rw"], None, id="a-neighbour-is-a-share"),
        pytest.param(["/mnt nfs rw", r"/mnt/my\040team xfs rw"], None, id="local-disk-inside-a-share"),
    ],
)
def test_share_is_recognised(mount, rows, expected):
    mount(*rows)
    assert network_share(PurePosixPath("/mnt/my team/store.db")) == expected


@pytest.mark.parametrize(
    ("path", "is_share"),
    [(r"\\files\etl\s.db", True), (r"\\?\UNC\files\etl\s.db", True), (r"C:\s.db", False), (r"\\?\C:\s.db", False)],
)
def test_windows_share_is_recognised(path, is_share):
    assert bool(network_share(PureWindowsPath(path))) == is_share


def test_store_on_a_share_has_no_log_even_after_its_file_server_writes_to_it(example, mount):
    mount(f"{example.root} nfs4 rw")
    example.ok("push", "-m", "Start")
    assert journal(example.root / ".ctx/store.db") == "delete"
    mount()
    example.ok("token", "create", "ops", "--role=admin")
    assert journal(example.root / ".ctx/store.db") == "delete"


def test_store_that_moves_to_a_share_keeps_what_its_log_held(example, mount, tmp_path_factory):
    share, local = tmp_path_factory.mktemp("share"), example.root / ".ctx/store.db"
    mount(f"{share} cifs rw")
    example.ok("push", "-m", "Start")
    assert journal(local) == "wal"
    with closing(sqlite3.connect(local)) as keeps_the_log:
        keeps_the_log.execute("PRAGMA schema_version")
        example.ok("token", "create", "only-in-the-log", "--role=admin")
        for name in ("store.db", "store.db-wal"):
            shutil.copy(local.with_name(name), share)

    listed = example.ok("token", "list", env={"CTX_DATABASE_URL": f"sqlite:///{share}/store.db"})

    assert "only-in-the-log" in listed.out
    assert ([file.name for file in share.iterdir()], journal(share / "store.db")) == (["store.db"], "delete")


def test_backup_that_became_a_store_on_a_share_is_not_replaced(example, mount, tmp_path_factory):
    copy = tmp_path_factory.mktemp("share") / "copy.db"
    mount(f"{copy.parent} nfs4 rw")
    example.ok("push", "-m", "Start")
    example.ok("backup", str(copy))
    example.ok("token", "create", "ops", "--role=admin", env={"CTX_DATABASE_URL": f"sqlite:///{copy}"})

    assert "is not a backup" in example.run("backup", str(copy)).err


def test_first_connections_to_a_share_wait_for_each_other(open_database, mount, tmp_path):
    mount(f"{tmp_path} nfs4 rw")
    databases = [open_database(f"sqlite:///{tmp_path}/store.db", timeout=30) for _ in range(8)]

    def write(database):
        with database.transactions.writing() as connection:
            return connection.exec_driver_sql("PRAGMA journal_mode").scalar()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write, databases)) == {"delete"}


def test_two_clients_of_a_share_do_not_lock_each_other_out(open_database, mount, tmp_path):
    mount(f"{tmp_path} nfs4 rw")
    first, second = (open_database(f"sqlite:///{tmp_path}/store.db", timeout=1) for _ in range(2))
    for database in (first, second, first):
        with database.transactions.writing() as connection:
            assert connection.exec_driver_sql("PRAGMA locking_mode").scalar() == "normal"


def test_share_without_locks_is_refused_but_can_hold_a_backup(example, mount, tmp_path_factory):
    share = tmp_path_factory.mktemp("share")
    mount(f"{share} nfs rw,nolock")

    result = example.run("push", "-m", "Start", env={"CTX_DATABASE_URL": f"sqlite:///{share}/store.db"})

    assert (result.status, "local disk" in result.err, list(share.iterdir())) == (1, True, [])
    example.ok("push", "-m", "Start")
    example.ok("backup", str(share / "copy.db"))
