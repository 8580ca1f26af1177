"""Which part of an imported value is secret."""

import pytest

from configsvc.importers.writer import secrets
from tests.importers.writer.test_write import SECRET, bring, estate, given, group, variable


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("host=db user=etl password=pw", ["pw"]),
        ('"PG:dbname=é host=db password=p=w port=5432"', ["p=w"]),
        ("host = db password = 'a \\' port=1' sslpassword=k", ["'a \\' port=1'", "k"]),
        ("host=db password=two words", None),
        ("host=db password=two odd=words", None),
        ("host=db password=a\\ port=1", None),
    ],
)
def test_a_libpq_string_is_split_only_if_the_password_clearly_ends(text, hidden):
    assert [text[start:end] for start, end in secrets.passwords(text)] == (hidden or [text])


def source():
    text = f"host=db user=etl password={SECRET} port=5432"
    return text, estate(group("g", variable("input", Dev=text, Test=text, QA=text)))


def test_only_the_password_of_a_libpq_string_leaves_the_files(folder):
    text, found = source()

    report = bring(folder, found)

    assert [secret.value.reveal() for secret in report.secrets] == [SECRET]
    assert given(folder, report, "Dev") == {"input": text}


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_string_that_is_one_secret_in_the_workspace_stays_so(folder, monkeypatch, overwrite):
    with monkeypatch.context() as patch:
        patch.setattr(secrets, "passwords", lambda text: [(0, len(text))])
        bring(folder, source()[1])
    tree, (text, found) = folder.tree(), source()

    report = bring(folder, found, overwrite=overwrite)

    assert (report.kept, report.replaced, folder.tree()) == ([], [], tree)
    assert given(folder, report, "Dev") == {"input": text}
