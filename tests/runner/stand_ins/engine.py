"""Takes its variables as kitchen or hop-run does, and prints them before substitution. Its launcher says which."""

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
