"""A loaded file whose value would reach a job with other characters than its author typed is refused."""

import pytest

FILES = {"schemas/g.yaml": "variables: {a: {default: x}}", "environments/Prod.yaml": ""}


def get(folder, tmp_path, name, content):
    folder.write(FILES)
    (tmp_path / name).write_bytes(content)
    return folder.run("get", "a", "--env", "Prod", "--load", str(tmp_path / name))


@pytest.mark.parametrize(("name", "text"), [("f.yaml", r'a: "C:\temp\new"'), ("f.json", r'{"a": "C:\temp\new"}')])
def test_a_windows_path_in_double_quotes_needs_its_backslashes_doubled(folder, tmp_path, name, text):
    refused = get(folder, tmp_path, name, text.encode())
    assert (refused.out, "Double each backslash" in refused.err) == ("", True)
    assert get(folder, tmp_path, name, text.replace("\\", "\\\\").encode()).out == "C:\\temp\\new\n"


def test_a_utf8_file_with_an_added_line_in_windows_1252_is_refused(folder, tmp_path):
    refused = get(folder, tmp_path, "f.txt", "a=Zürich\n".encode() + "b=café\n".encode("cp1252"))
    assert (refused.out, "Line 1 is in UTF-8" in refused.err) == ("", True)


def test_only_a_comment_in_utf8_does_no_harm(folder, tmp_path):
    assert get(folder, tmp_path, "f.txt", "# Zürich\n".encode() + "a=SÃO café\n".encode("cp1252")).out == "SÃO café\n"


def test_a_spring_profile_overrides_the_shared_part_without_a_warning(folder, tmp_path):
    result = get(folder, tmp_path, "f.properties", b"a=0\n#---\nspring.config.activate.on-profile=prod\na=1\n")
    assert (result.out, result.err) == ("1\n", "")
