"""Takes its variables as kitchen or hop-run does, and prints them before substitution. Its launcher says which."""

import json
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import javaproperties


def declared(file):
    root = ElementTree.parse(file).getroot()
    found = root.findall("parameters/parameter") + root.findall("info/parameters/parameter")
    return {parameter.findtext("name"): parameter.findtext("default_value") or "" for parameter in found}


def kettle(arguments):
    home = Path(os.environ.get("KETTLE_HOME") or Path.home(), ".kettle")
    variables, given = javaproperties.loads((home / "kettle.properties").read_bytes()), {}
    for argument in map(str.strip, arguments):
        if argument.startswith("-param:"):
            given.setdefault(*argument.removeprefix("-param:").split("=", 1))
        elif argument.startswith("-file="):
            file = argument.removeprefix("-file=")
    return variables | {name: given.get(name) or default for name, default in declared(file).items()}


def hop(arguments):
    options = list(zip(arguments[::2], arguments[1::2], strict=True))
    folder = os.environ.get("HOP_CONFIG_FOLDER", "config")
    config = json.loads(Path(folder, "hop-config.json").read_bytes())
    projects = config["projectsConfig"]
    environment = next(each for each in projects["lifecycleEnvironments"] if each["name"] == dict(options)["-e"])
    project = next(
        each for each in projects["projectConfigurations"] if each["projectName"] == environment["projectName"]
    )
    own = Path(project["projectHome"].replace("${HOP_CONFIG_FOLDER}", folder), "project-config.json")
    files = [json.loads(Path(file).read_bytes()) for file in (*environment["configurationFiles"], own)]
    # Up to 2.18, a pipeline applies the configuration's variables once more.
    layers = [config, *(file.get("config", file) for file in files), config]
    variables = {entry["name"]: entry["value"] for layer in layers for entry in layer["variables"]}
    variables |= dict(pair.split("=", 1) for option, pairs in options if option == "-p" for pair in pairs.split(","))
    variables |= {name: variables.get(name) or default for name, default in declared(dict(options)["-f"]).items()}
    return {name: value for name, value in variables.items() if value is not None}


print(json.dumps({"kettle": kettle, "hop": hop}[sys.argv[1]](sys.argv[2:])))
