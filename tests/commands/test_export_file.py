"""`-o` refuses to replace a runner's own file if that would lose its structure or its entries."""

import pytest

HOP = '{"variables": [{"name": "a", "value": "0"}, {"name": "other", "value": "canary"}]}'
BUILT = "job_0_1/contexts/Dev.properties"


@pytest.fixture
def estate(folder):
    return folder.write(
        {"schemas/g.yaml": "variables: {a: {default: 1}, b: {default: 2}}", "environments/Dev.yaml": ""}
    )


@pytest.mark.parametrize(
    ("file", "text", "flags", "said"),
    [
        pytest.param("dev.json", HOP, [], "--format hop", id="hop-without-a-format"),
        pytest.param("dev.json", HOP, ["--format=hop"], "sets other,", id="hop"),
        pytest.param("kettle.properties", "KETTLE_X=\na=0\nother canary\n", [], "sets other,", id="spoon"),
        pytest.param(BUILT, "a=0\nother=canary\n", [], "sets other,", id="built-job"),
    ],
)
def test_a_runners_own_file_is_not_replaced(estate, file, text, flags, said):
    result = estate.write({file: text}).run("export", "--env=Dev", "-o", file, *flags)

    assert (result.status, estate.text(file)) == (1, text)
    assert said in result.err and "canary" not in result.both


@pytest.mark.parametrize("target", [["kettle.properties"], [BUILT], ["dev.json", "--format=hop"], ["x.properties"]])
def test_our_own_file_is_replaced_after_a_variable_goes(estate, target):
    estate.write({BUILT: "a=0\n", "x.properties": "other=1\n"}).ok("export", "--env=Dev", "-o", *target)
    estate.write({"schemas/g.yaml": "variables: {a: {default: kept}}"}).ok("export", "--env=Dev", "-o", *target)

    assert "kept" in estate.text(target[0])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_hop_file_is_recognised_in_any_encoding(estate, encoding):
    estate.write({"dev.json": HOP.replace("canary", "Köln").encode(encoding)})

    assert "--format hop" in estate.run("export", "--env=Dev", "-o", "dev.json").err


def test_an_entry_added_to_our_file_is_guarded(estate):
    estate.ok("export", "--env=Dev", "-o", "kettle.properties")
    estate.write({"kettle.properties": estate.text("kettle.properties") + "added=1\n"})

    assert "sets added," in estate.run("export", "--env=Dev", "-o", "kettle.properties").err


def test_a_built_jobs_file_gets_talends_dates(estate):
    estate.write({"schemas/g.yaml": "variables: {a: {type: date, default: 2026-01-02}}", BUILT: "a=\n"})
    estate.ok("export", "--env=Dev", "-o", BUILT)

    assert "a=2026-01-02 00" in estate.text(BUILT)


@pytest.mark.parametrize("flags", [[], ["--reveal"], ["--allow=secrets"]])
def test_the_error_for_a_secret_argument_names_both_flags(estate, flags):
    estate.write({"schemas/g.yaml": "variables: {pw: {secret: true, default: {env: PW}}}"})

    said = estate.run("export", "--env=Dev", "--format=talend-args", *flags, env={"PW": "canary"}).err

    assert "--reveal" in said and "--allow secrets" in said
