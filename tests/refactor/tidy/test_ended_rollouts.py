FOLDER = "environments/Production/rollouts"
STAGES = "stages: [{from: 2020-01-01T00:00Z}]\n"


def test_only_rollouts_that_have_ended_are_deleted(example):
    example.ok("tidy", "--apply")
    example.write({f"{FOLDER}/current.yaml": STAGES + "set: {hr_db.pool_max: 30}\nuntil: 2090-01-01T00:00Z"})
    before = example.tree()
    example.write({f"{FOLDER}/old.yaml": STAGES + "set: {hr_db.port: 1}\nuntil: 2020-02-01T00:00Z"})

    assert [(each["kind"], each["file"]) for each in example.ok("tidy", "--format=json").json["findings"]] == [
        ("ended-rollout", f"{FOLDER}/old.yaml")
    ]
    example.ok("tidy", "--apply")
    assert example.tree() == before


def test_one_that_no_longer_validates_is_deleted_too(example):
    example.write({f"{FOLDER}/old.yaml": STAGES + "set: {hr_db.gone: 1}\nuntil: 2020-02-01T00:00Z"})
    example.ok("tidy", "--apply")
    assert FOLDER not in example.tree()
