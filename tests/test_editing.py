"""Edits change the data, and nothing else in the file."""

import difflib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.project.editing import Draft

TEXT = """\
# top
name: Old # why
tags: [a, b]
cases:
  # first
  - id: one
    inputs: {text: hi, n: 1.10}
    behavior: |
      two
      lines

  - id: two # second
    checks:
    - contains: x
# end
min_pass_rate: 0.5
"""
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab1 :#-\n'\"é{,", max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text("ab :", max_size=2), inner, max_size=3)
    ),
    max_leaves=5,
)


def draft_of(folder, text, name="a.yaml"):
    (folder / name).write_text(text, "utf-8")
    return Draft(folder / name, name)


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


@pytest.mark.parametrize("is_json", [False, True])
@given(choices=st.data())
def test_any_change_reads_back_and_keeps_the_other_comments(tmp_path_factory, is_json, choices):
    draft = draft_of(folder := tmp_path_factory.mktemp("edit"), TEXT)
    data = json.loads(json.dumps(draft.document.data))
    draft = draft_of(folder, json.dumps(data, indent=2), "a.json") if is_json else draft
    holder = choices.draw(st.sampled_from(list(containers(data))))
    key = choices.draw(
        st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
    )
    action, value = choices.draw(st.sampled_from(["set", "delete", "add"])), choices.draw(VALUES)
    if action == "delete":
        del holder[key]
    elif action == "add" and isinstance(holder, list):
        holder.insert(key, value)
    else:
        holder["new" if action == "add" else key] = value
    draft.change(data)
    assert draft.document.data == data
    assert (
        json.loads(draft.text) == data
        if is_json
        else "# top" in draft.text and "# end" in draft.text
    )


def test_one_value_changes_one_line(tmp_path):
    draft = draft_of(tmp_path, TEXT)
    draft.change(draft.document.data | {"name": "007"})
    changes = [
        line for line in difflib.ndiff(TEXT.splitlines(), draft.text.splitlines()) if line[0] == "+"
    ]
    assert changes == ["+ name: '007' # why"]
