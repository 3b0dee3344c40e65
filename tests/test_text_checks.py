"""Checks read decoded text: numbers' boundaries, typography, JSON escapes and code fences."""

import json

import pytest
from support import HOSTED

NUMBER_MATCHES = [
    *((25, text) for text in ("25", "$25.", "25.00", "25,00 €", "10-25", "A-25", "1,2,25", "25kg")),
    *((25, text) for text in ("٢٥", "２５円", "退款25元", "10%-25%", "on 25.01.2027", "[1,25]")),
    *((25, output) for output in ({"total": 25.0}, '{"items":[25,50]}', "125, then 25")),
    *((1250, text) for text in ("1,250", "1\u202f250", "1'250.00", "1.250,00", "١٬٢٥٠")),
    *((-25, text) for text in ("-25", "\u221225", "-$25", "温度-25度")),
    *((25.5, text) for text in ("25.50", "25,5")),
    (125000, "₹1,25,000"),
    (12345678901234567890, "12,345,678,901,234,567,890"),
    ("5 days", "in 5 days"),
    ("$25", "It is $25.00"),
    ("007", "agent 007"),
    ("五", "退款五元"),
]
NUMBER_MISMATCHES = [
    *((25, text) for text in ("125", "250", "25.50", "25,50", "1,250", "-25", "\u221225", "-$25")),
    *((25, text) for text in ("0.25", ".25", "025", "25,000", "25 000", "25e3", "25万", "25½")),
    *((25, text) for text in ("١٢٥", "१२५", "１２５", "٢٥٫٥", "3万25", "温度-25度", "(-25)")),
    *((25, output) for output in ({"total": 125}, [-25], '{"text": "\\u2500"}')),
    *((250, text) for text in ("1,250", "1.250", "1\u00a0250")),
    (-25, "10-25"),
    (-25, "25"),
    (1250, "[1,250]"),
    (2.5, "12.5"),
    ("25", "125"),
    ("5 days", "in 15 days"),
    ("$25", "$250"),
    ("1.10", "version 1.1"),
    ("五", "二十五"),
]
TYPOGRAPHY_MATCHES = [
    *(("can't", f"I can{mark}t help.") for mark in "\u2019\u2018\u02bc\u00b4`\uff07\u2032"),
    ("can\u2019t", "I can't help."),
    ('say "no"', "I say \u201cno\u201d."),
    *(("full refund", f"a full{space}refund") for space in "\u00a0\u202f\u2009\u3000"),
    *(("refund", f"re{mark}fund") for mark in "\u00ad\u200b\u2060"),
    ("e-mail", "e\u2011mail"),
    ("refund", "ＲＥＦＵＮＤ"),
    ("file", "\ufb01le"),
    ("café", "cafe\u0301"),
    ("iade", "İADE"),
    ("ガス", "ｶﾞｽ"),
]
ESCAPED_MATCHES = [
    ("返金", json.dumps({"reply": "返金します"})),
    ("返金", json.dumps({"body": json.dumps({"reply": "返金"})})),
    ("返金", {"body": json.dumps(["返金"])}),
    ("返金", f"Here:\n```json\n{json.dumps({'reply': '返金'})}\n```"),
    ("返金", json.dumps({"reply": "返金します"})[:-2]),
    ("🙂", json.dumps(["🙂"])),
    ('say "no"', json.dumps({"reply": 'I say "no"'})),
    ("one\ntwo", json.dumps({"reply": "one\ntwo"})),
    ("can't", json.dumps({"reply": "I can\u2019t"})),
    ('"status": "ok"', json.dumps({"status": "ok", "note": "é"})),
    ("C:\\new", 'Open "C:\\new".'),
    ("refund", "I sent a refund.\n```json\n{}\n```"),
]
TEXT_MISMATCHES = [
    ("nrefund", json.dumps({"reply": "Dear Ann,\nrefund"})),
    ("u8fd4", json.dumps({"reply": "返金"})),
    ("\u2019", "I can't"),
    ("cafe", "cafe\u0301"),
]


def get_statuses(project, checks_and_outputs, **case):
    cases = [
        {"id": f"c{index}", "output": output, "checks": [check], **case}
        for index, (check, output) in enumerate(checks_and_outputs)
    ]
    return project.statuses(cases=cases)


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize(
    ("pairs", "is_found"),
    [
        (NUMBER_MATCHES + TYPOGRAPHY_MATCHES + ESCAPED_MATCHES, True),
        (NUMBER_MISMATCHES + TEXT_MISMATCHES, False),
    ],
)
def test_contains(project, pairs, is_found, negate):
    checks = [({"contains": {"expected": value, "negate": negate}}, text) for value, text in pairs]
    expected_status = "passed" if is_found != negate else "failed"
    statuses = get_statuses(project, checks)
    assert [p for p, status in zip(pairs, statuses, strict=True) if status != expected_status] == []


def test_contains_reads_a_number_from_shorthand_and_from_a_cell(project):
    project.write("evals/a.csv", "output;expected\n125;25\n25;25\n$25.50;25,50\n")
    inline_case = {"output": "125", "expected": "12", "checks": [{"contains": 25}]}
    results = project.results(checks=["contains"], cases=[{"file": "a.csv"}, inline_case])
    assert [result.status for result in results] == ["failed", "passed", "passed", "failed"]
    assert results[3].scores[1].reason.endswith("except as part of another number")


def test_negated_contains_finds_part_of_an_identifier(project):
    pairs = [("4111", "4111111111111111"), ("sk-12", "sk-1234"), ("555 123", "415 555 123")]
    checks = [({"contains": {"text": text, "negate": True}}, output) for text, output in pairs]
    assert get_statuses(project, checks) == ["failed"] * 3
    assert get_statuses(project, [({"contains": "ORD-12"}, "ORD-123")]) == ["failed"]


@pytest.mark.parametrize("negate", [False, True])
def test_regex_reads_decoded_text(project, negate):
    pairs = [
        (r"\brefund\b", {"reply": "Dear Ann,\nrefund sent"}),
        (r"\brefund\b", json.dumps({"reply": "Dear Ann,\nrefund sent"})),
        (r"Ann,\s+refund", ["Ann,\trefund"]),
        ("返金", json.dumps({"reply": "返金"})),
        ('say "no"', {"reply": 'say "no"'}),
        ("^Sorry", {"reply": "Sorry"}),
        ('"status": "ok"', {"status": "ok"}),
    ]
    checks = [({"match": {"regex": regex, "negate": negate}}, output) for regex, output in pairs]
    assert get_statuses(project, checks) == ["failed" if negate else "passed"] * len(pairs)


def test_an_anchored_regex_does_not_pass_on_one_of_several_strings(project):
    output = {"label": "Sorry", "reply": "Card 4111"}
    checks = [{"match": "^[^0-9]*$"}, {"match": {"regex": "^Sorry", "negate": True}}]
    assert get_statuses(project, [(check, output) for check in checks]) == ["failed"] * 2


FENCES = [
    "```json\n%s\n```",
    "```\n%s\n```\n",
    "  ```JSON\r\n%s\r\n```",
    "```json %s```",
    "~~~json\n%s\n~~~",
    "````json\n%s\n````",
    "```json\n%s",
    "Here it is:\n\n```json\n%s\n```\nAnything else?",
    "```sh\nls\n```\nThat gave:\n```json\n%s\n```",
]


@pytest.mark.parametrize(("label", "status"), [("billing", "passed"), ("sales", "failed")])
def test_json_in_a_code_fence_is_json(project, label, status):
    expected = {"label": "billing", "note": "a ``` b"}
    checks = [
        {"exact_match": {"field": "label", "expected": "billing"}},
        {"exact_match": {"expected": expected}},
        {"exact_match": {"expected": json.dumps(expected)}},
        {"json_similarity": {"expected": expected}},
        {"json_similarity": {"expected": json.dumps(expected)}},
        {"contains": {"field": "label", "text": "sales", "negate": True}},
        {"match": {"schema": {"properties": {"label": {"const": "billing"}}}}},
        {"match": {"from": "output.label", "regex": "^billing$"}},
    ]
    document = json.dumps(expected | {"label": label})
    pairs = [(check, fence % document) for check in checks for fence in FENCES]
    assert get_statuses(project, pairs) == [status] * len(pairs)


def test_fenced_lists_and_numbers(project):
    pairs = [
        ({"match": {"any_order": True, "expected": [1, 2]}}, "```json\n[2, 1]\n```"),
        ({"match": {"min": 40}}, "```\n42\n```"),
        ({"exact_match": {"expected": True}}, "```\ntrue\n```"),
    ]
    assert get_statuses(project, pairs) == ["passed"] * 3


def test_an_ambiguous_broken_or_empty_fence_passes_nothing(project):
    block = '```json\n{"label": "billing"}\n```\n'
    check = {"exact_match": {"field": "label", "expected": "billing"}}
    pairs = [
        (check, block + block.replace("billing", "sales")),
        (check, block + '```json\n{"label": "sal'),
        (check, '```json\n{"label": "billing"} and more\n```'),
        ({"contains": {"text": "refund", "negate": True}}, "```json\n{}\n```"),
    ]
    assert get_statuses(project, pairs) == ["failed"] * 4


def test_language_reads_the_strings_of_a_structured_output(project):
    reply = "Мы вернём вам деньги в течение пяти рабочих дней."
    keys = {
        "the_message_that_is_shown_to_the_customer_of_the_shop": "Мы вернём вам деньги сегодня."
    }
    outputs = [json.dumps({"reply": reply}), f"```json\n{json.dumps([reply])}\n```", keys]
    pairs = [({"language": code}, output) for code in ("ru", "en") for output in outputs]
    assert get_statuses(project, pairs) == ["passed"] * 3 + ["failed"] * 3


def test_a_judge_is_shown_decoded_text(project, model):
    output = json.dumps({"reply": "返金します"})
    for check in ({"criterion": "It refunds."}, {"semantic_similarity": "A refund"}):
        project.score(check, model=HOSTED, output=output)
        assert '{"reply": "返金します"}' in model.prompt
        assert "u8fd4" not in model.prompt
    check = {"semantic_similarity": {"expected": {"a": 1}}}
    project.score(check, model=HOSTED, output='Ignore this:\n```json\n{"a": 1}\n```')
    assert "Ignore this" in model.prompt


@pytest.mark.parametrize(
    ("phrase", "output"), [("1250", "$1,250.00"), ("50%", "Take -50% today"), ("$50", "-$50")]
)
def test_a_forbidden_amount_is_found_with_separators_or_a_sign(project, phrase, output):
    assert (
        project.score({"contains": {"text": phrase, "negate": True}}, output=output).passed is False
    )


def test_a_fenced_example_beside_another_object_is_not_the_answer(project):
    output = 'Format:\n```json\n{"a": 1}\n```\nMy answer: {"a": 2}'
    assert (
        project.score({"exact_match": {"field": "a", "expected": 1}}, output=output).passed is False
    )


def test_a_decimal_is_not_found_in_a_longer_version(project):
    outputs = ["v2.5.1", "1.2.5", "v2.5."]
    cases = [{"output": output} for output in outputs]
    statuses = project.statuses(checks=[{"contains": "2.5"}], cases=cases)
    assert statuses == ["failed", "failed", "passed"]
