"""`ctx tidy`: its report, and when it writes."""

import pytest

FILES = {
    "schemas/db.yaml": "variables:\n  host: {default: main-db}\n",
    "environments/Prod.yaml": "",
    **{f"schemas/jobs/job{number}.yaml": "uses: [db]\n" for number in range(30)},
    **{f"environments/Prod/jobs/job{number}.yaml": "host: main-db\n" for number in range(30)},
}


def test_the_list_has_counts_and_examples_and_json_has_everything(folder):
    assert folder.write(FILES).ok("tidy").out.splitlines() == [
        "Values and overrides that change nothing (30)",
        "  environments/Prod/jobs/job0.yaml: db.host can be removed: no job's value depends on it.",
        "  environments/Prod/jobs/job1.yaml: db.host can be removed: no job's value depends on it.",
        "Files left empty (30)",
        "  environments/Prod/jobs/job0.yaml: It has no values left.",
        "  environments/Prod/jobs/job1.yaml: It has no values left.",
        "",
        "`ctx tidy --apply` makes 60 changes. The workspace would have 32 files instead of 62.",
        "--format json lists everything.",
    ]
    report = folder.ok("tidy", "--format", "json").json
    assert (len(report["findings"]), report["files_after"], report["applied"]) == (60, 32, False)


@pytest.mark.parametrize("options", [(), ("--dry-run",), ("--apply", "--dry-run")])
def test_only_apply_writes(folder, options):
    before = folder.write(FILES).tree()
    folder.ok("tidy", *options)
    assert folder.tree() == before


def test_a_second_apply_finds_nothing(folder):
    assert "Made 60 changes" in folder.write(FILES).ok("tidy", "--apply").out
    assert folder.ok("tidy", "--apply").out == "There is nothing to tidy.\n"


def test_a_file_that_cannot_be_read_is_named_and_nothing_is_written(folder):
    before = folder.write(FILES | {"environments/Prod/db.yaml": "hots: a\n"}).tree()
    result = folder.run("tidy", "--apply")
    assert result.status == 1
    assert "environments/Prod/db.yaml:1" in result.err
    assert folder.tree() == before


def test_the_list_says_that_a_file_is_new_and_how_to_see_the_warnings(folder):
    schema = "variables: {smtp_host: {default: mail}, smtp_port: {default: 25}}"
    folder.write({"environments/Prod.yaml": "", **{f"schemas/jobs/job{number}.yaml": schema for number in range(3)}})

    shown = folder.ok("tidy").out

    assert "schemas/smtp.yaml: A new file, since 3 jobs" in shown
    assert "`ctx tidy --apply --dry-run` shows what a parent run would pass differently." in shown
    assert "would begin to inherit" in folder.ok("tidy", "--apply", "--dry-run").err
