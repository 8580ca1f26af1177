"""Each Hop environment gets its own files and its own project's variables, and no other's."""

import json

import pytest

from tests.importers.test_kettle_and_hop import environment_file, flow

JOB = flow("pipeline", body="<transform><a>${H} ${OWN} ${BASE} ${SYSTEM}</a></transform>")


def hop_config(projects, environments, **variables):
    """`projects` has each one's home, and `environments` each one's project and then its files."""
    registered = {
        "projectConfigurations": [{"projectName": name, "projectHome": home} for name, home in projects.items()],
        "lifecycleEnvironments": [
            {"name": name, "projectName": project, "configurationFiles": files}
            for name, (project, *files) in environments.items()
        ],
    }
    return json.dumps(json.loads(environment_file(**variables)) | {"projectsConfig": registered})


def project(parent=None, **variables):
    return json.dumps({"parentProjectName": parent, "config": json.loads(environment_file(**variables))})


def imported(folder, files, *options):
    folder.write({f"src/{name}": content for name, content in files.items()})
    report = folder.ok("import", "hop", "src", "--format=json", *options).json
    folder.ok("validate")
    assert folder.ok("import", "hop", "src", "--format=json", *options).json["files"] == []
    return report


def values(folder, environment, *selection):
    return folder.ok("export", "--env", environment, *selection, "--format=json").json


@pytest.mark.parametrize(
    "start", ["${PROJECT_HOME}", "/opt/shop", "C:\\etl\\shop", "${ROOT}", "${HOP_CONFIG_FOLDER}", "."]
)
@pytest.mark.parametrize("has_project", [True, False])
def test_another_environments_file_does_not_stand_in(folder, start, has_project):
    environments = {name: ("shop", "base.json", f"{start}/env/{name}/database.json") for name in ("dev", "prd")}
    files = {
        "hop-config.json": hop_config({"shop": "/opt/shop"}, environments),
        "base.json": environment_file(H="fallback"),
        "env/dev/database.json": environment_file(H="dev1"),
    }

    report = imported(folder, files | ({"project-config.json": project()} if has_project else {}))

    assert report["environments"] == ["dev"]
    assert values(folder, "dev") == {"H": "dev1"}
    [missing] = (finding for finding in report["to_do"] if finding["code"] == "file-missing")
    assert "env/prd/database.json" in missing["message"]


@pytest.mark.parametrize(
    ("registered", "present"),
    [
        pytest.param(["/etc/hop/prd/database.json"], "database.json", id="without-its-folder"),
        pytest.param(["/etc/acme/database.json"], "globex/database.json", id="in-another-folder"),
        pytest.param(["/etc/blue/database.json", "/etc/green/database.json"], "database.json", id="could-be-either"),
        pytest.param(["${PROJECT_HOME}/prd.json"], "backup/prd.json", id="named-as-the-environment"),
        pytest.param(["${PROJECT_HOME}/${STAGE}/database.json"], "database.json", id="unknown-folder"),
    ],
)
def test_a_file_of_the_same_name_is_not_taken(folder, registered, present):
    config = hop_config({"shop": "${HOP_CONFIG_FOLDER}"}, {"prd": ("shop", *registered)})
    folder.write({"src/hop-config.json": config, f"src/{present}": environment_file(H="other")})

    result = folder.run("import", "hop", "src")

    assert "is missing" in result.both
    assert folder.run("export", "--env=prd").status == 1


def test_a_map_for_an_environment_that_lacks_a_file_names_the_file(folder):
    config = hop_config({"p": "${HOP_CONFIG_FOLDER}"}, {name: ("p", f"{name}.json") for name in ("dev", "prd")})
    folder.write({"src/hop-config.json": config, "src/dev.json": environment_file(H="dev1")})

    assert "prd.json is missing" in folder.run("import", "hop", "src", "--map=prd=Production").err


@pytest.mark.parametrize("homes", ["/opt/projects/{}", "${{HOP_CONFIG_FOLDER}}/../{}", "/mnt/{}-checkout", None])
def test_each_job_gets_its_own_projects_variables(folder, homes):
    registered = {name: homes.format(name) for name in "abc"} if homes else {}
    environments = {"prd": ("b", "${PROJECT_HOME}/prd.json"), "c-prd": ("c", "${PROJECT_HOME}/prd.json")}
    files = {f"{name}/job_{name}.hpl": JOB for name in "abc"} | {
        "config/hop-config.json": hop_config(registered, environments, SYSTEM="s"),
        "a/project-config.json": project(H="of-a"),
        "b/project-config.json": project(OWN="of-b"),
        "b/prd.json": environment_file(H="prd1"),
        "c/prd.json": environment_file(H="prd2"),
    }

    imported(folder, files)

    assert values(folder, "prd", "--job=job_b") == values(folder, "prd") == {"H": "prd1", "OWN": "of-b", "SYSTEM": "s"}
    assert values(folder, "c-prd", "--job=job_c") == {"H": "prd2", "SYSTEM": "s"}
    assert values(folder, "prd", "--job=job_a") == {"H": "of-a", "SYSTEM": "s"}
    assert folder.run("export", "--env=c-prd", "--job=job_b").status == 1


def test_variables_apply_in_the_order_of_hop(folder):
    layers = ["SYSTEM", "OLDEST", "PARENT", "FIRST", "SECOND", "OWN"]

    def from_layer(name):
        return dict.fromkeys(layers[layers.index(name) :], name)

    environments = {
        "prd": ("CHILD", "${PROJECT_HOME}/first.json", "${PROJECT_HOME}/${HOP_ENVIRONMENT_NAME}.conf"),
        "of-parent": ("parent", "${PROJECT_HOME}/own.json"),
    }
    homes = {name: f"/opt/{name}" for name in ("oldest", "parent", "child")}
    files = {
        "hop-config.json": hop_config(homes, environments, **from_layer("SYSTEM")),
        "oldest/project-config.json": project(**from_layer("OLDEST")),
        "parent/project-config.json": project("Oldest", **from_layer("PARENT")),
        "parent/own.json": environment_file(H="the parent's environment is not inherited"),
        "parent/shared.hpl": JOB,
        "child/project-config.json": project("parent", **from_layer("OWN")),
        "child/first.json": environment_file(**from_layer("FIRST")),
        "child/prd.conf": environment_file(**from_layer("SECOND")),
    }

    imported(folder, files)

    assert values(folder, "prd") == {name: name for name in layers}
    assert values(folder, "prd", "--job=shared") == {"OWN": "OWN", "SYSTEM": "SYSTEM"}


def test_without_hop_config_a_parent_is_found_by_its_folder(folder):
    files = {
        "base/project-config.json": project("company", H="fallback", BASE="b"),
        "shop/project-config.json": project("base"),
        "shop/load.hpl": JOB,
        "environments/prd-config.json": environment_file(H="prd1"),
    }

    report = imported(folder, files)

    assert values(folder, "prd", "--job=load") == {"H": "prd1", "BASE": "b"}
    assert "parent-missing" in [finding["code"] for finding in report["to_do"]]


@pytest.mark.parametrize(
    ("names", "given", "expected"),
    [
        pytest.param(["database", "ftp"], "prd", ["prd"], id="parts-of-the-given-one"),
        pytest.param(["database", "ftp"], None, ["Default"], id="parts"),
        pytest.param(["env/dev/app", "env/prd/app"], None, ["dev", "prd"], id="folders"),
        pytest.param(["env/dev/app", "env/prd/app"], "prd", ["dev", "prd"], id="folders-beat-env"),
        pytest.param(["dev/app", "dev/ftp", "prd/app", "prd/ftp"], None, ["dev", "prd"], id="parts-in-folders"),
        pytest.param(["app-dev", "ftp-dev", "app-prd", "ftp-prd"], None, ["dev", "prd"], id="parts-by-name"),
        pytest.param(["blue/app", "green/app"], None, ["blue", "green"], id="unusual-folders"),
        pytest.param(["app-eu-prd", "app-us-prd"], None, ["app-eu-prd", "app-us-prd"], id="two-of-one-stage"),
        pytest.param(["app-blue-config", "app-green-config"], None, ["app-blue", "app-green"], id="unusual-names"),
        pytest.param(["blue-config", "green-env-config"], None, ["blue", "green"], id="named-by-hop"),
        pytest.param(["dev-config"], "Development", ["Development"], id="one-file"),
    ],
)
def test_unregistered_files_make_up_their_environments(folder, names, given, expected):
    variables = {name: name.rpartition("/")[2].partition("-")[0] for name in names}
    files = {f"{name}.json": environment_file(**{variable: name}) for name, variable in variables.items()}

    report = imported(folder, files, *([f"--env={given}"] if given else []))

    assert report["environments"] == expected
    for environment in expected:
        own = [name for name in names if len(expected) == 1 or environment in name]
        assert values(folder, environment) == {variables[name]: name for name in own}


def test_a_file_that_belongs_to_no_clear_environment_is_reported(folder):
    files = {f"{name}.json": environment_file(H=name) for name in ("dev", "prd")}

    report = imported(folder, files | {"common.json": environment_file(BASE="b")})

    assert (report["environments"], [finding["code"] for finding in report["to_do"]]) == (
        ["dev", "prd"],
        ["no-environment"],
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        pytest.param({f"{name}.json": environment_file(H=name) for name in "ab"}, "differ in H", id="unknown-order"),
        pytest.param(
            {"hop-config.json": hop_config({}, {"prd": ("p", "x.json")}), "x.json": ""}, "JSON", id="empty-file"
        ),
        pytest.param(
            {"a/project-config.json": project("b"), "b/project-config.json": project("a", H="x")},
            "its own ancestor",
            id="loop-of-parents",
        ),
        pytest.param(
            {f"{name}/project-config.json": project(OWN=name) for name in "ab"} | {"x.json": environment_file(H="x")},
            "not clear which one",
            id="unknown-project",
        ),
        pytest.param(
            {f"{name}/hop-config.json": hop_config({}, {"dev": (name,)}, H=name) for name in "ab"},
            "Two projects each have an environment dev",
            id="one-name-in-two-configurations",
        ),
    ],
)
def test_an_ambiguous_source_is_refused(folder, files, message):
    tree = folder.write({f"src/{name}": content for name, content in files.items()}).tree()

    result = folder.run("import", "hop", "src", "--env=prd")

    assert (result.status, folder.tree()) == (1, tree)
    assert message in result.err
