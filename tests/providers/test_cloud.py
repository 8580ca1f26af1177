"""Cloud libraries get the provider's settings, log nothing for us, and are named when they are missing."""

import logging
import os
import threading
import time
from pathlib import Path

import pytest

from configsvc.model.definitions import Reading, Reference
from configsvc.providers.cloud import CloudStore, call_with_settings, using_library
from configsvc.providers.deadline import Deadline
from configsvc.providers.secret_store import Denied, Missing, SecretError, Unreachable


def seen(name):
    print("Output does not disturb the answer.")
    return os.getpid(), os.environ.get(name)


def deny():
    raise Denied("it is denied", "Ask for access.")


def test_the_call_stays_in_this_process_when_only_other_variables_differ():
    assert call_with_settings(os.environ | {"DB_HOST": "db"}, Deadline(60), seen, "DB_HOST") == (os.getpid(), None)


@pytest.mark.parametrize("name", ["AWS_ENDPOINT_URL", "https_proxy", "AZURE_AUTHORITY_HOST", "GCE_METADATA_HOST"])
def test_a_setting_that_only_this_process_has_is_not_seen(monkeypatch, name):
    monkeypatch.delenv(name, raising=False)
    environ = dict(os.environ)
    monkeypatch.setenv(name, "http://127.0.0.1:9")

    assert call_with_settings(environ, Deadline(60), os.getenv, name) is None
    assert os.environ[name] == "http://127.0.0.1:9"


def test_a_setting_that_only_the_provider_has_is_seen():
    process, text = call_with_settings(os.environ | {"AWS_PROFILE": "etl"}, Deadline(60), seen, "AWS_PROFILE")

    assert (process != os.getpid(), text) == (True, "etl")


def test_a_child_passes_on_its_error():
    with pytest.raises(Denied, match="it is denied") as caught:
        call_with_settings(os.environ | {"AWS_PROFILE": "etl"}, Deadline(60), deny)

    assert caught.value.hint == "Ask for access."


def test_a_child_that_crashes_is_not_quoted():
    with pytest.raises(SecretError, match=r"failed with CalledProcessError$"):
        call_with_settings(os.environ | {"AWS_PROFILE": "etl"}, Deadline(60), int, "canary")


def test_a_child_is_ended_at_the_deadline():
    with pytest.raises(Unreachable, match=r"no answer within 0\.2 s"):
        call_with_settings(os.environ | {"AWS_PROFILE": "etl"}, Deadline(0.2), time.sleep, 3600)


class Uneven(CloudStore):
    def fetch(self, name, version, timeout):
        if name == "missing":
            raise Missing("it does not exist")
        time.sleep(3600 if name == "slow" else 0)
        return Reading(name)


def test_a_slow_secret_in_a_child_fails_no_other():
    references = [Reference("aws", name) for name in ("quick", "missing", "slow")]
    found = Uneven(os.environ | {"AWS_PROFILE": "etl"}, Path()).read(references, Deadline(6), leases=False)
    quick, missing, slow = map(found.get, references)

    assert (missing.code, slow.code) == ("secret-missing", "secret-unreachable")
    assert (quick.reveal(), "within 6 s" in slow.message) == ("quick", True)


def test_a_missing_library_comes_with_the_command_that_installs_it():
    with pytest.raises(SecretError, match="absent is not installed") as caught, using_library("mysql", "absent"):
        pytest.fail("The block ran.")

    assert caught.value.hint.startswith("Run: ")
    assert '"pymysql>=' in caught.value.hint.lower()


def test_only_our_own_use_of_a_library_is_kept_out_of_the_log(caplog):
    caplog.set_level(logging.DEBUG)
    logger = logging.getLogger("botocore.parsers")
    other = threading.Thread(target=logger.debug, args=["another thread"])

    with using_library("aws"):
        logger.debug("a secret")
        other.start()
        other.join()
    logger.debug("afterwards")

    assert caplog.messages == ["another thread", "afterwards"]
