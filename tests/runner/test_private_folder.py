import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from configsvc.runner import private_folder as private
from configsvc.runner.private_folder import private_folder

HOLDER = """
import sys
from configsvc.runner.private_folder import private_folder
with private_folder({"XDG_RUNTIME_DIR": sys.argv[1]}) as folder:
    (folder / "secret").write_text("hunter22")
    print(folder, flush=True)
    input()
"""


@pytest.fixture
def environ(tmp_path):
    return {"XDG_RUNTIME_DIR": str(tmp_path)}


def test_it_is_private_and_goes_even_after_a_fault_whatever_the_job_left(environ, tmp_path):
    (kept := tmp_path / "kept").mkdir()
    (kept / "file").touch()
    with pytest.raises(KeyError), private_folder(environ) as folder:
        assert (folder.parent, folder.stat().st_mode & 0o777, list(folder.iterdir())) == (tmp_path, 0o700, [])
        (folder / "locked" / "inner").mkdir(parents=True)
        (folder / "locked").chmod(0)
        (folder / "link").symlink_to(kept)
        raise KeyError

    assert sorted(tmp_path.rglob("*")) == [kept, kept / "file"]


def test_a_killed_runs_folder_goes_at_the_next_and_a_live_ones_stays(environ, tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as holder:
        folder = Path(holder.stdout.readline().decode().strip())
        with private_folder(environ):
            assert (folder / "secret").exists()
        holder.kill()

    with private_folder(environ):
        assert not folder.exists()


def test_a_killed_childs_folder_goes_when_its_parent_ends(environ, tmp_path):
    command, pipes = [sys.executable, "-c", HOLDER, tmp_path], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with private_folder(environ), subprocess.Popen(command, start_new_session=True, **pipes) as child:
        assert child.stdout.readline()
        child.kill()

    assert not list(tmp_path.iterdir())


def test_runs_that_start_together_keep_their_folders(environ, tmp_path):
    def run(_):
        with private_folder(environ) as folder:
            (folder / "file").write_text("x")
            return (folder / "file").read_text()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run, range(300))) == {"x"}
    assert not list(tmp_path.iterdir())


def test_a_link_named_like_a_dead_runs_folder_is_not_followed(environ, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "file").touch()
    (tmp_path / f"ctx-run-{'0' * 24}").symlink_to(tmp_path / "mine")

    with private_folder(environ):
        assert (tmp_path / "mine" / "file").exists()


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        pytest.param("with space", 0o700, id="whitespace"),
        pytest.param("open", 0o777, id="others-can-rename-in-it"),
        pytest.param("missing", None, id="gone-after-logout"),
    ],
)
def test_an_unfit_place_is_passed_over(tmp_path, monkeypatch, name, mode):
    monkeypatch.setattr(private, "_SYSTEM_FOLDERS", ((str(tmp_path),), ()))
    if mode:
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(mode)

    with private_folder({"XDG_RUNTIME_DIR": str(tmp_path / name)}) as folder:
        assert folder.parent == tmp_path
