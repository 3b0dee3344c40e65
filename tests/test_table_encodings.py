"""A table in an unnamed encoding of another script is refused, not misread."""

import pytest

EVAL = {"checks": [{"contains": {"text": "пароль", "negate": True}}], "cases": [{"file": "a.csv"}]}


@pytest.mark.parametrize(
    ("text", "encoding"), [("ваш пароль", "cp1251"), ("καλημέρα", "cp1253"), ("你好世界", "gbk")]
)
def test_another_script_is_refused(project, text, encoding):
    project.write("evals/a.csv", f"id,output\na,{text}\n".encode(encoding))
    assert "name its `encoding:`" in project.refusal(**EVAL)


def test_western_text_with_many_accents_is_read(project):
    text = "«\xa0Été créé…\xa0» päättää þjóðþing"
    project.write("evals/a.csv", f"id,output\na,{text}\n".encode("cp1252"))
    assert project.results(**EVAL)[0].output == text
