"""Takes its variables as kitchen, hop-run or a GUI does, and prints them unsubstituted. Its launcher says which."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import javaproperties

sys.path.insert(0, str(Path(__file__).parents[3]))
from tests.support.engines import substituted


def declared(file):
    root = ElementTree.parse(file).getroot()
    found = root.findall("parameters/parameter") + root.findall("info/parameters/parameter")
    return {parameter.findtext("name"): parameter.findtext("default_value") or "" for parameter in found}


def kettle(arguments, substitutes_on_load=False):
    home = Path(os.environ.get("KETTLE_HOME") or Path.home(), ".kettle")
    variables, given = {}, {}
    for name, text in javaproperties.loads((home / "kettle.properties").read_bytes()).items():
        variables[name] = substituted(text, variables) if substitutes_on_load else text
    words = iter(arguments)
    for argument in map(str.strip, words):
        if argument.startswith("-D"):
            variables.update([argument.removeprefix("-D").split("=", 1)])
        elif argument.startswith("-param:"):
            if "=" not in argument:
                break
            given.setdefault(*argument.removeprefix("-param:").split("=", 1))
        elif argument.startswith("-file"):
            file = argument.removeprefix("-file").removeprefix("=") or next(words)
    variables["user.name"] = "root"
    return variables | {name: given.get(name) or default for name, default in declared(file).items()}


def old_kettle(arguments):
    return kettle(arguments, substitutes_on_load=True)


def kettle_bat(arguments):
    """The arguments become one command line, which a batch file's %1 splits at more than spaces."""
    words = re.findall(r'(?:"[^"]*"|[^\s=,;"])+', subprocess.list2cmdline(arguments))
    return kettle([word.replace('"', "") for word in words])


def spoon(arguments):
    home = Path(os.environ["KETTLE_HOME"], ".kettle")
    variables = javaproperties.loads((home / "kettle.properties").read_bytes())
    (home / ".spoonrc").write_text("saved")
    for name in ("kettle.properties", "db.cache-9.4"):
        (home / name).write_text(javaproperties.dumps(variables))
    return variables


def hop_gui(arguments):
    """It opens what was opened last, and saves its configuration, its tabs and a record of an execution."""
    folder, audit = Path(os.environ["HOP_CONFIG_FOLDER"]), Path(os.environ.get("HOP_AUDIT_FOLDER", "audit"))

    def last(kind):
        events = [json.loads(file.read_bytes()) for file in (audit / "projects" / kind).glob("*event")]
        return max(events, key=lambda event: event["date"])["name"]

    config = json.loads((folder / "hop-config.json").read_bytes())
    environments = config["projectsConfig"]["lifecycleEnvironments"]
    opened = next(e for e in environments if (e["name"], e["projectName"]) == (last("environment"), last("project")))
    files = [*opened["configurationFiles"], folder / "projects" / last("project") / "project-config.json"]
    layers = [json.loads(Path(file).read_bytes()) for file in files]
    variables = {entry["name"]: entry["value"] for layer in layers for entry in layer.get("config", layer)["variables"]}
    (folder / "hop-config.json").write_text(json.dumps(config))
    (audit / "shop/tabs.json").write_text("saved")
    (audit / "executions").mkdir(exist_ok=True)
    (audit / "executions/run.json").write_text(json.dumps(variables))
    return variables


def hop(arguments):
    options = list(zip(arguments[::2], arguments[1::2], strict=True))
    folder = os.environ.get("HOP_CONFIG_FOLDER", "config")
    config = json.loads(Path(folder, "hop-config.json").read_bytes())
    projects = config["projectsConfig"]
    chosen = dict(options).get("-e") or projects["defaultEnvironment"]
    environment = next(each for each in projects["lifecycleEnvironments"] if each["name"] == chosen)
    wanted = environment["projectName"].lower()
    project = next(each for each in projects["projectConfigurations"] if each["projectName"].lower() == wanted)
    home = Path(project["projectHome"].replace("${HOP_CONFIG_FOLDER}", folder))
    files = [
        json.loads(Path(file).read_bytes())
        for file in (*environment["configurationFiles"], home / "project-config.json")
    ]
    run = home / f"metadata/pipeline-run-configuration/{dict(options)['-r']}.json"
    configured = json.loads(run.read_bytes())["configurationVariables"] if run.exists() else []
    # Up to 2.18, a pipeline applies the configuration's variables once more.
    layers = [config, *(file.get("config", file) for file in files), {"variables": configured}, config]
    variables = {entry["name"]: entry["value"] for layer in layers for entry in layer["variables"]}
    variables |= dict(pair.split("=", 1) for option, pairs in options if option == "-p" for pair in pairs.split(","))
    variables |= {name: variables.get(name) or default for name, default in declared(dict(options)["-f"]).items()}
    return {name: value for name, value in variables.items() if value is not None}


print(json.dumps(globals()[sys.argv[1]](sys.argv[2:])))
