"""Time export and validation from files, against Dynaconf with the same values. Run: python -m benchmarks.files"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import estate
from benchmarks.measure import Command, medians, meets, output, tool

EXPORT = [tool("ctx"), "export", "--env", "Production", "--job", "job0", "--format", "json"]


def dynaconf(folder: Path, values: dict[str, object]) -> Command:
    """Return a Dynaconf command that lists these values from a flat TOML file, its default and fastest format."""
    # In an environment of its own: it imports Flask and more wherever they are installed, which would flatter us.
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", "dynaconf"], check=True, stderr=subprocess.DEVNULL)
    (folder / "settings.toml").write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items()))
    (folder / "config.py").write_text(
        'from dynaconf import Dynaconf\nsettings = Dynaconf(settings_files=["settings.toml"])\n'
    )
    command = Command(folder, [str(folder / "venv/bin/dynaconf"), "-i", "config.settings", "list", "--json"])
    listed = {name.lower(): value for name, value in json.loads(output(command)).items()}
    if len(values) != 100 or any(listed[name] != value for name, value in values.items()):
        sys.exit("The two commands do not give the same 100 values.")
    return command


def main(scratch: Path) -> bool:
    usual, large = estate.write(scratch / "usual"), estate.write(scratch / "large", 10)
    peer = dynaconf(scratch / "dynaconf", json.loads(output(Command(usual, EXPORT))))
    commands = {"export": Command(usual, EXPORT), "export, 10x": Command(large, EXPORT), "dynaconf list": peer}
    costs = medians(commands, rounds=31)
    validate = [tool("ctx"), "validate"]
    costs |= medians({"validate": Command(usual, validate), "validate, 10x": Command(large, validate)}, rounds=3)
    seconds = {name: cost.seconds for name, cost in costs.items()}
    return all(
        [
            meets("export / dynaconf list", seconds["export"] / seconds["dynaconf list"], 0.75),
            meets("export at 10x / export", seconds["export, 10x"] / seconds["export"], 1.5),
            meets("validate at 10x / validate", seconds["validate, 10x"] / seconds["validate"], 12),
            meets("validate at 10x, MB", costs["validate, 10x"].megabytes, 500),
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary)))
