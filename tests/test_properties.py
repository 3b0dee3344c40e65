"""Rules that hold for any data."""

import csv
import io
import itertools
import json
import tempfile
from pathlib import Path

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Project

quick = settings(max_examples=25)
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


class QuotingDumper(yaml.SafeDumper):
    """PyYAML writes YAML 1.1, which leaves text such as 1e3 unquoted."""


QuotingDumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
)


def results(*text, files=(), **eval):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        for name, content in files:
            project.write(name, content)
        return project.results(*text, **eval)


def canonical(value):
    if isinstance(value, list):
        return ["list", *map(canonical, value)]
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items()}
    return isinstance(value, bool), value


@quick
@given(st.lists(values, min_size=2, max_size=6))
def test_comparisons_agree_with_an_independent_equality(items):
    pairs = list(itertools.product(items, repeat=2))
    checks = ["exact_match", {"exact_match": {"negate": True}}, "json_similarity", "match"]
    cases = [{"expected": [0, e], "output": [0, a]} for e, a in pairs]  # 0: never a blank output
    for (expected, actual), result in zip(pairs, results(checks=checks, cases=cases), strict=True):
        exact, negated, similar, match = result.scores
        assert exact.passed == match.passed == (canonical(expected) == canonical(actual))
        assert exact.value + negated.value == 1
        assert exact.value <= similar.value <= 1


@quick
@given(st.text(), st.text(min_size=1), st.text())
def test_contains_finds_any_part_at_any_depth(before, text, after):
    case = {"output": {"a": [before + text + after]}, "checks": [{"contains": {"text": text}}]}
    assert results(cases=[case])[0].status == "passed"


arguments = st.dictionaries(st.sampled_from("xy"), st.integers(0, 1))


@settings(max_examples=60)
@given(st.lists(arguments, min_size=1, max_size=4), st.lists(arguments, min_size=4, max_size=5))
def test_the_pairing_is_the_best_of_all(wanted, made):
    best = max(
        sum(want.items() <= call.items() for want, call in zip(wanted, order, strict=False))
        for order in itertools.permutations(made)
    )
    calls = [{"function": {"name": "f", "arguments": json.dumps(args)}} for args in made]
    case = {
        "tools": [{"name": "f", "args": args} for args in wanted],
        "transcript": [{"role": "assistant", "tool_calls": calls}],
    }
    [result] = results(checks=[{"tool_args": {"subset": True}}], cases=[case])
    assert result.scores[0].value == best / len(wanted)


@quick
@given(st.lists(values, min_size=1, max_size=5), st.booleans())
def test_any_value_survives_yaml_json_and_the_history(items, as_yaml):
    eval = {"checks": [{"exact_match": 0}], "cases": [{"output": item} for item in items]}
    text = (
        yaml.dump(eval, Dumper=QuotingDumper, allow_unicode=True) if as_yaml else json.dumps(eval)
    )
    assert [canonical(r.output) for r in results(text.encode())] == list(map(canonical, items))


@quick
@given(
    st.lists(st.tuples(st.text(), st.text()), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8-sig", "utf-16"]),
)
def test_any_cell_survives_a_table(rows, separator, encoding):
    table = io.StringIO()
    lines = [("id", "note", "output"), *((f"c{n}", *row) for n, row in enumerate(rows))]
    csv.writer(table, delimiter=separator).writerows(lines)
    files = [("evals/a.csv", table.getvalue().encode(encoding))]
    found = results(files=files, checks=[{"exact_match": 0}], cases=[{"file": "a.csv"}])
    assert [(result.inputs["note"], result.output) for result in found] == rows
