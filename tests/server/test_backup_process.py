import asyncio
import errno
from unittest.mock import patch

import pytest

from configsvc.model.problems import Refusal
from configsvc.server.backup_process import Task, write_backup


def test_a_process_that_cannot_start_is_named_as_the_cause(tmp_path):
    task = Task(f"sqlite:///{tmp_path}/store.db", 1, "default", tmp_path / "backup")
    failure = OSError(errno.EMFILE, "Too many open files")

    with patch("subprocess.Popen", side_effect=failure), pytest.raises(Refusal) as caught:
        asyncio.run(write_backup(task, print))

    [problem] = caught.value.problems
    assert problem.code == "backup-failed"
    assert "could not start a process to write it (Too many open files)" in problem.message
    assert "TMPDIR" not in problem.hint
