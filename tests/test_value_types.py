"""Values keep their type and precision from a file to a target, and back to a check."""

import csv
import io
import json
import sys

import pytest
from support import FakeModel, completion

LONG = "12345678901234.567891"
FLOW = """
    import dataclasses, datetime as dt, enum, uuid
    from decimal import Decimal
    import pydantic

    class Level(enum.IntEnum):
        HIGH = 2
    class Order(pydantic.BaseModel):
        total: Decimal
        placed: dt.date
    @dataclasses.dataclass
    class Line:
        price: Decimal
        gift: bool

    def make(annotation):
        def show(value: annotation): return repr(value)
        return show
    for name, annotation in dict(
        flag=bool, maybe_flag=bool | None, flag_or_text=bool | str, day=dt.date, stamp=dt.datetime,
        clock=dt.time, span=dt.timedelta, money=Decimal, whole=int, text=str, level=Level,
        texts=list[str], numbers=list[float], items=list, mapping=dict, prices=list[Decimal],
        pair=tuple[str, Decimal], order=Order, line=Line,
    ).items():
        globals()[name] = make(annotation)

    def echo(amount: Decimal): return amount
    def off(x): return Decimal("1.000000000000000001")
"""
ANY_OUTPUT = [{"match": "."}]
ORDER = "Order(total=Decimal('19.90'), placed=datetime.date(2027, 1, 15))"


def write_table(project, header, rows):
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    project.write("evals/a.csv", text.getvalue().encode())


def build_yaml_eval(function, values):
    cases = "".join(f"\n- inputs:\n    value: {value}" for value in values)
    return f"target: flow:{function}\nchecks: [{{match: .}}]\ncases:{cases}"


@pytest.mark.parametrize(
    ("function", "outputs_by_value"),
    [
        ("flag", {"no": "False", "Off": "False", "'false'": "False", "yes": "True", "N": "False"}),
        ("maybe_flag", {"no": "False", "null": "None"}),
        ("flag_or_text", {"no": "'no'"}),
        ("day", {"15/01/2027": "datetime.date(2027, 1, 15)", "soon": "'soon'"}),
        ("clock", {"9:30 PM": "datetime.time(21, 30)"}),
        ("money", {"19.90": "Decimal('19.90')", LONG: f"Decimal('{LONG}')", 5: "Decimal('5')"}),
        ("text", {"007": "'007'", "1.10": "'1.10'", "no": "'no'"}),
        ("whole", {"12345678901234567891.0": "12345678901234567891", "'7'": "'7'"}),
        ("order", {"{total: 19.90, placed: 15 Jan 2027}": ORDER}),
        ("line", {"{price: 1.50, gift: no}": "Line(price=Decimal('1.50'), gift=False)"}),
    ],
)
def test_yaml_values_take_the_annotated_type(project, function, outputs_by_value):
    project.code(FLOW)
    results = project.results(build_yaml_eval(function, outputs_by_value))
    assert [result.output for result in results] == list(outputs_by_value.values())


@pytest.mark.parametrize(
    ("function", "outputs_by_cell"),
    [
        ("money", {"19.90": "Decimal('19.90')", "1,250.50": "Decimal('1250.50')"}),
        ("money", {"19,90": "Decimal('19.90')", LONG: f"Decimal('{LONG}')"}),
        ("whole", {"12345678901234567891.0": "12345678901234567891", "1,25,000": "125000"}),
        ("span", {"1 days 02:00:00": "datetime.timedelta(days=1, seconds=7200)"}),
        ("level", {"2": "<Level.HIGH: 2>"}),
        (
            "texts",
            {
                "['one', \"it's\"]": "['one', \"it's\"]",
                "['one' 'two'\n 'a\\nb']": "['one', 'two', 'a\\nb']",
                "[np.str_('é')]": "['é']",
                "array(['a', 'b'], dtype=object)": "['a', 'b']",
                "('a',)": "['a']",
            },
        ),
        ("numbers", {"[ 1.  -2.5  nan]": "[1.0, -2.5, nan]", "[np.float64(1e-05)]": "[1e-05]"}),
        ("items", {"[[1 2]\n [3 4]]": "[[1, 2], [3, 4]]", "[np.True_, None]": "[True, None]"}),
        (
            "mapping",
            {"{'a': [False], 1: datetime.date(2027, 1, 2)}": "{'a': [False], 1: '2027-01-02'}"},
        ),
        ("prices", {"[19.90]": "[Decimal('19.90')]", "[Decimal('1.50')]": "[Decimal('1.50')]"}),
        ("pair", {"('a', 1.50)": "('a', Decimal('1.50'))"}),
        ("order", {"{'total': 19.90, 'placed': '2027-01-15'}": ORDER}),
    ],
)
def test_cells_take_the_annotated_type(project, function, outputs_by_cell):
    project.code(FLOW)
    write_table(project, ["id", "value"], [[f"c{i}", c] for i, c in enumerate(outputs_by_cell)])
    cases = [{"file": "a.csv"}]
    results = project.results(target=f"flow:{function}", checks=ANY_OUTPUT, cases=cases)
    assert [result.output for result in results] == list(outputs_by_cell.values())


def test_a_utc_offset_keeps_its_sign(project):
    project.code("import datetime\ndef show(value: datetime.datetime): return value.isoformat()")
    [result] = project.results(build_yaml_eval("show", ["15 Jan 2027 10:00 UTC+3"]))
    assert result.output == "2027-01-15T10:00:00+03:00"


@pytest.mark.parametrize(
    ("function", "cell", "cause"),
    [
        ("numbers", "[0 1 ... 998 999]", "items that were left out"),
        ("texts", "['a', 'b' 'c']", "''c'' is not expected"),
        ("texts", "['a', 'b'", "a bracket is not closed"),
        ("items", "[__import__('os')]", "'__import__' is not expected"),
        ("whole", "1.23457E+19", "a spreadsheet has rounded"),
        ("money", "1,234", "could be 1234 or 1.234"),
        ("stamp", "2027-01-15 10:00 IST", "the time zone 'IST'"),
    ],
)
def test_an_ambiguous_cell_is_refused(project, function, cell, cause):
    project.code(FLOW)
    write_table(project, ["id", "value"], [["c", cell]])
    error = project.refusal(target=f"flow:{function}", checks=ANY_OUTPUT, cases=[{"file": "a.csv"}])
    assert "a.csv:2" in error
    assert cause in error


@pytest.mark.parametrize(
    ("function", "value", "cause"),
    [("flag", "maybe", "neither true nor false"), ("day", "01/02/2027", "more than one date")],
)
def test_ambiguous_yaml_is_refused(project, function, value, cause):
    project.code(FLOW)
    error = project.refusal(build_yaml_eval(function, [value]))
    assert "main.yaml:5" in error
    assert cause in error


def test_a_printed_list_is_an_expected_list(project):
    project.code("def split(text): return text.split()")
    write_table(project, ["text", "expected"], [["a b", "['a', 'b']"], ["ab", "['a' 'b']"]])
    checks = ["exact_match", {"match": {"any_order": True}}]
    statuses = project.statuses(target="flow:split", checks=checks, cases=[{"file": "a.csv"}])
    assert statuses == ["passed", "failed"]


def test_long_decimals_are_compared_exactly_in_every_format(project):
    project.code(FLOW)
    other = LONG[:-1] + "2"
    write_table(project, ["id", "amount", "expected"], [["a", LONG, LONG], ["b", LONG, other]])
    template = '{"id": "%s", "inputs": {"amount": %s}, "expected": %s}\n'
    project.write("evals/a.jsonl", template % ("c", LONG, LONG) + template % ("d", LONG, other))
    project.eval(f"""
        target: flow:echo
        checks: [exact_match, json_similarity, {{match: {{tolerance: 0.0000001}}}}]
        cases:
          - file: a.csv
          - file: a.jsonl
          - {{id: e, inputs: {{amount: {LONG}}}, expected: {LONG}}}
          - {{id: f, inputs: {{amount: {LONG}}}, expected: {other}}}
    """)
    for command in (["run"], ["rescore", "last"]):
        output = project.cli(*command, "--json", status=1).stdout
        results = json.loads(output, parse_float=str)["runs"][0]["results"]
        assert [[s["passed"] for s in r["scores"]] for r in results] == [
            [True] * 3,
            [False] * 3,
        ] * 3
        assert results[1]["scores"][0]["reason"] == f"expected {other}, got {LONG}"
        assert results[0]["output"] == LONG


def test_numbers_that_round_to_one_float_differ(project):
    project.code(FLOW)
    case = "{inputs: {x: 1}, expected: 1.000000000000000009}"
    assert project.statuses(f"target: flow:off\nchecks: [exact_match]\ncases: [{case}]") == [
        "failed"
    ]


def test_a_json_number_keeps_its_spelling_and_is_still_a_number(project):
    project.code(FLOW)
    project.write("evals/a.jsonl", '{"inputs": {"value": 19.90}}\n')
    [result] = project.results(target="flow:money", checks=ANY_OUTPUT, cases=[{"file": "a.jsonl"}])
    assert result.output == "Decimal('19.90')"
    lines = (
        '{"output": "19.9", "expected": 19.90}\n{"output": 0.1, "expected": 0.10000000000000001}'
    )
    project.write("evals/a.jsonl", lines)
    assert project.statuses(checks=["exact_match"], cases=[{"file": "a.jsonl"}]) == ["passed"] * 2


REMOTE_HEADER = ["eligible", "count", "price", "zip", "items", "note", "big"]
REMOTE_ROWS = [
    ["FALSE", "3", "19.90", "01234", "['a']", "true", "12345678901234567890"],
    ["true", "", LONG, "90210", "[]", "fine", "1"],
]


def run_command_target(project, **entry):
    project.write("agent.py", "import json\nprint(json.dumps({'output': input()}))")
    project.write("greenroom.yaml", {"targets": {"a": {"command": [sys.executable, "agent.py"]}}})
    results = project.results(target="a", checks=ANY_OUTPUT, cases=[{"file": "a.csv", **entry}])
    return [json.loads(r.output, parse_float=lambda text: (text,))["inputs"] for r in results]


def test_a_command_gets_each_columns_type(project):
    write_table(project, REMOTE_HEADER, REMOTE_ROWS)
    assert [list(inputs.values()) for inputs in run_command_target(project)] == [
        [False, 3, ("19.90",), "01234", ["a"], "true", 12345678901234567890],
        [True, None, (LONG,), "90210", [], "fine", 1],
    ]


def test_types_override_a_columns_type(project):
    write_table(project, ["Order ID", "member"], [["123", "no"]])
    types = {"order_id": "text", "member": "boolean"}
    assert run_command_target(project, types=types) == [{"Order ID": "123", "member": False}]
    for types, message in [
        ({"member": "number"}, "a.csv:2: 'no' is not a number"),
        ({"membr": "text"}, "Did you mean 'member'?"),
    ]:
        cases = [{"file": "a.csv", "types": types}]
        assert message in project.refusal(target="a", checks=ANY_OUTPUT, cases=cases)


def test_grouped_digits_are_a_number_unless_they_may_be_a_phone_number(project):
    write_table(project, ["amount", "phone"], [["1 250,50", "415 555 123"], ["null", "1"]])
    assert run_command_target(project) == [
        {"amount": ("1250.50",), "phone": "415 555 123"},
        {"amount": None, "phone": "1"},
    ]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,234", "5"], "'1,234' could be 1234 or 1.234"),
        (["N/A", "false"], "'N/A' is not a boolean"),
    ],
)
def test_an_ambiguous_cell_is_not_sent(project, cells, cause):
    write_table(project, ["id", "value"], zip("ab", cells, strict=True))
    project.write("greenroom.yaml", {"targets": {"a": {"command": [sys.executable]}}})
    error = project.refusal(target="a", checks=ANY_OUTPUT, cases=[{"file": "a.csv"}])
    assert f"a.csv:2: case 'a': {cause}" in error


def test_templates_keep_types_and_spelling(project):
    write_table(project, REMOTE_HEADER, REMOTE_ROWS[:1])
    text = "{{price}} to {{zip}}"
    body = {"eligible": "{{eligible}}", "first": "{{items[0]}}", "text": text}
    yaml_case = "{inputs: {eligible: false, items: [a], price: 19.90, zip: 01234}}"
    with FakeModel() as server:
        server.answer = completion("ok")
        targets = {
            "api": {"http": {"url": f"{server.url}/{{{{price}}}}", "body": body}},
            "chat": {"openai": {"base_url": server.url, "model": "m", "user": text}},
        }
        project.write("greenroom.yaml", {"targets": targets})
        for name in targets:
            project.results(f"target: {name}\nchecks: [rating]\ncases: [file: a.csv, {yaml_case}]")
    assert server.requests[:2] == [{"eligible": False, "first": "a", "text": "19.90 to 01234"}] * 2
    assert server.paths[:2] == ["/19.90"] * 2
    assert [r["messages"][-1]["content"] for r in server.requests[2:]] == ["19.90 to 01234"] * 2


def test_a_remote_reply_keeps_its_digits(project):
    project.write("agent.py", f"print('{{\"output\": {LONG}}}')")
    project.write("greenroom.yaml", {"targets": {"a": {"command": [sys.executable, "agent.py"]}}})
    cases = f"[{{inputs: 1, expected: {LONG}}}, {{inputs: 2, expected: {LONG[:-1]}2}}]"
    assert project.statuses(f"target: a\nchecks: [exact_match]\ncases: {cases}") == [
        "passed",
        "failed",
    ]


def test_a_cost_may_have_more_digits_than_a_float(project):
    cost = "0.000333333333333333333333"
    project.code(f"""
        from decimal import Decimal
        def reply(): greenroom.record_usage("m", cost=Decimal("{cost}"))
    """)
    reply = f'{{"output": "ok", "steps": [{{"kind": "model", "model": "m", "cost": {cost}}}]}}'
    project.write("agent.py", f"print({reply!r})")
    project.write("greenroom.yaml", {"targets": {"a": {"command": [sys.executable, "agent.py"]}}})
    checks = [{"match": {"from": "cost", "min": 0.0003, "max": 0.0004}}]
    for target in ("flow:reply", "a"):
        assert project.statuses(target=target, checks=checks, cases=[{}]) == ["passed"]


def test_a_framework_tool_that_runs_alone_gets_an_exact_decimal(project):
    project.code("""
        from decimal import Decimal
        from pydantic_ai import Agent
        agent = Agent("test")
        @agent.tool_plain
        def refund(amount: Decimal) -> str: return str(amount)
    """)
    cases = "[{inputs: {amount: 19.90}, expected: '19.90'}]"
    text = f"target: flow:agent\nnode: refund\nchecks: [exact_match]\ncases: {cases}"
    assert project.statuses(text) == ["passed"]


CAPTURED_FLOW = f"""
    import collections, dataclasses, datetime as dt, enum, uuid
    from decimal import Decimal
    import pydantic

    class Status(enum.Enum):
        SENT = "sent"
    @dataclasses.dataclass
    class Line:
        price: Decimal
        extra: object
    class Parcel(pydantic.BaseModel):
        cost: Decimal
    Point = collections.namedtuple("Point", "x y")

    @greenroom.tool
    def get_order(id) -> dict:
        open("calls.txt", "a").write("call\\n")
        return {{
            "total": Decimal("19.90"), "round": Decimal("20.00"), "long": Decimal("{LONG}"),
            "placed": dt.date(2027, 1, 2), "text": "2027-01-02", "names": {{1: "mug"}},
            "at": dt.datetime(2027, 1, 2, 3, 4, tzinfo=dt.UTC), "wait": dt.timedelta(hours=2),
            "by day": {{dt.date(2027, 1, 2): (Decimal("1.0"), dt.time(9, 30))}}, "tags": {{"a"}},
            "id": uuid.UUID(int=7), "ratio": float("inf"), "status": Status.SENT, "raw": b"ok",
            "rows": [{{"due": dt.date(2027, 1, day)}} for day in (1, 2)] + [{{"due": None}}],
            "mixed": ["2027-01-01", dt.date(2027, 1, 1)], "point": Point(1, 2),
            "line": Line(Decimal("1.50"), dt.date(2027, 1, 3)), "parcel": Parcel(cost="2.50"),
        }}

    @greenroom.tool
    def get_balance() -> Decimal: return Decimal("5.10")

    def describe(id, fee: Decimal = 0): return repr([get_order(id), get_balance(), fee])
"""


@pytest.mark.parametrize("file_name", ["main.yaml", "main.json"])
def test_a_captured_mock_returns_the_original_types(project, file_name):
    project.code(CAPTURED_FLOW)
    project.write(f"evals/{file_name}", {"target": "flow:describe", "cases": []})
    project.cli("try", "main", "--inputs", '{"id": "A1", "fee": 2.50}')
    project.cli("capture", "last", "--into", "main", "--no-mask")
    assert "rows[*].due" in (project.root / "evals" / file_name).read_text()
    [result] = project.run().results
    assert result.status == "passed", result
    assert project.lines("calls.txt") == ["call"]


def test_a_mock_whose_types_do_not_fit_is_an_error(project):
    project.code("""
        @greenroom.tool
        def get_order(): ...
        def reply():
            try: return get_order()
            except Exception: return "fallback"
    """)
    messages_by_types = [
        ({"date": ["total"]}, "cannot be read as date"),
        ({"decimal": ["totl"]}, "no value at 'totl'"),
        ({"decmal": ["total"]}, "Did you mean 'decimal'?"),
    ]
    cases = [
        {"mocks": {"get_order": {"returns": {"total": 1}, "types": types}}}
        for types, _ in messages_by_types
    ]
    results = project.results(target="flow:reply", checks=ANY_OUTPUT, cases=cases)
    for result, (_, message) in zip(results, messages_by_types, strict=True):
        assert (result.status, result.error.code) == ("errored", "mock")
        assert message in result.error.message


def test_a_timestamp_cell_equals_another_spelling_of_it(project):
    rows = ["2027-01-02 09:30:00", "2027-01-02T09:30:00+00:00", "2027-01-02 09:31:00"]
    outputs = ["2027-01-02T09:30:00", "2027-01-02T09:30:00Z", "2027-01-02T09:30:00"]
    project.code("def echo(text: str): return text")
    lines = [f"{index},{outputs[index]},{row}" for index, row in enumerate(rows)]
    project.write("evals/cases.csv", "\n".join(["id,text,expected", *lines]))
    cases = [{"file": "cases.csv"}]
    statuses = project.statuses(target="flow:echo", checks=["exact_match"], cases=cases)
    assert statuses == ["passed", "passed", "failed"]


def test_a_boolean_column_reaches_an_unannotated_parameter_as_booleans(project):
    project.code("def describe(flag, code): return repr([flag, code])")
    project.write("evals/cases.csv", "flag,code\nfalse,007\nTRUE,true")
    cases = [{"file": "cases.csv"}]
    results = project.results(target="flow:describe", checks=[{"contains": "["}], cases=cases)
    assert [result.output for result in results] == ["[False, '007']", "[True, 'true']"]
