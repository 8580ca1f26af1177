"""Context files as Java reads them. Each call starts a JVM, so put many values in one file."""

import atexit
import json
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest


def java_properties(path):
    """What `java.util.Properties.load(InputStream)` reads, as a dict of strings."""
    return _read("properties", path)


def talend_load(path, separator=";"):
    """What a reader that follows the rules of Talend's implicit load reads."""
    return _read("talend", path, separator)


def talend_instants(path, zone):
    """The same for a file of dates, each parsed in the job's time zone and given in UTC."""
    return _read("talend-dates", path, ";", options=[f"-Duser.timezone={zone}"])


def _read(*arguments, options=()):
    if not (shutil.which("java") and shutil.which("javac")):
        pytest.skip("Java is not installed: this test needs java and javac, version 11 or later")
    command = ["java", "-XX:TieredStopAtLevel=1", *options, "-cp", _compiled(), "ReadContext", *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout)


@cache
def _compiled():
    classes = tempfile.mkdtemp(prefix="configsvc-java-")
    atexit.register(shutil.rmtree, classes, ignore_errors=True)
    subprocess.run(["javac", "-d", classes, Path(__file__).with_name("ReadContext.java")], check=True, timeout=120)
    return classes
