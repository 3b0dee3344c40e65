"""Forms save what was typed and change nothing else, in real Chromium."""

import shutil
import textwrap

import pytest
import yaml
from playwright.sync_api import expect
from repository import Repository
from serving import serving
from support import REPOSITORY
from test_pages import PASSWORD, browser, press, visit  # noqa: F401
from test_uploads import build_workbook

from greenroom.checks import CHECKS

EVERY_FIELD_EVAL = r"""
    name: "Two\nlines"  # kept
    description: |
      A note.
    tags: [2.10, " padded "]
    target: rules
    min_pass_rate: 0.50
    scorecard: {name: quality, gate: false}
    mocks: {get_order: {returns: {total: 45.50, zip: 007}}}
    checks:
      - contains: 1.10
    cases:
      - id: data-point
        tags: ["a, b", 1.10]
        description: "  padded\r\nlines  "
        inputs: {version: 2.10, zip: 007, code: 12E3, text: "45.50", blank: "", none: null, "x #y": [1.50, "a #b"]}
        expected: {" odd key": 1.10, "": true}
        tools: [{name: get_order, args: {id: 007, total: 1.50}}]
        behavior: 1.10
        allowed_tools: []
        mocks: {get_order: [{returns: null}, {raises: "Error: no #1", always: false}]}
        checks:
          - contains: 1.10  # a version
          - contains: {text: " ", case_sensitive: false}
          - exact_match: {expected: {a: null, b: 1}, field: [a, b], name: 2.10, threshold: 0.50}
          - json_similarity: {expected: {a: 1.10, b: "😀"}}
          - match: {min: 1.0, max: 2.50, negate: true}
          - match: {schema: {type: object}}
          - match: '^\d+ #$'
          - tool_args: {only: get_order, subset: true}
          - tool_count: {expected: {search: 2, refund: "<= 1"}, ignore: []}
          - tool_order: [get_order, {name: issue_refund}]
          - tool_output:
          - semantic_similarity: 007
          - strict_json_similarity: {expected: {a: [1.10]}}
          - trajectory_similarity
          - trajectory_simulation: It helps.
          - criterion: {text: "true", negate: false}
          - grounded: ["inputs.text", inputs.zip]
          - handoff: none
          - guardrail: Jailbreak
          - raises: {expected: ValueError, message: "404"}
          - procedure: {expected: refund, ends: finished}
          - attribute: {name: total, expected: 45.50}
          - language: fr
          - exact_match
          - exact_match: {expected: null}
          - rating: {}
          - python: agent:reply
      - id: simulation
        now: 2027-03-01
        max_turns: 04
        customer: {script: ["  spaced ", 2.10], knows: {order: 1001, total: 45.50, items: [a], vip: true}}
        data: {zip: 007, plan: "true"}
        history: [{role: user, content: "Hi #1"}, {role: assistant, content: "Hello\n"}]
      - customer: Only an opening message
    """  # noqa: E501


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Repository(tmp_path_factory.mktemp("page_edits"))
    shutil.copytree(
        REPOSITORY / "examples/support",
        project.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".greenroom", "__pycache__"),
    )
    project.commit()
    with serving(project, "--no-worker") as server:
        yield project, server


@pytest.fixture
def page(browser, site):  # noqa: F811
    with visit(browser, site[1]) as page:
        yield page


@pytest.fixture
def eval_path(site):
    return site[0].write("evals/fields.yaml", EVERY_FIELD_EVAL)


def save_and_wait(page):
    press(page, "Save")
    expect(page.locator("output.fault, a[aria-current]:text-is('Cases')")).to_be_visible()
    assert page.locator("output.fault").all_inner_texts() == []


def expect_error(page, text):
    expect(page.locator("main output.fault")).to_contain_text(text)
    assert "400" in page.errors.pop()


def assert_inputs_keep_their_spelling(eval_path):
    lines = {line.strip() for line in eval_path.read_text().splitlines()}
    assert {"version: 2.10", "zip: 007", "code: 12E3", "text: '45.50'"} <= lines


def get_case(site, eval_id, index):
    return site[1].ok("get_eval", {"eval": eval_id})["data"]["cases"][index]


def open_new_case(site, page, kind):
    site[0].write("evals/new.yaml", "target: rules\nchecks: [rating]\n")
    page.goto(f"/cases/new?kind={kind}")
    if kind == "simulation":
        page.get_by_label("Opening message").fill("Hello")


def fill_rows(page, group_name, rows):
    group = page.get_by_role("group", name=group_name)
    for index, (name, value) in enumerate(rows):
        if index:
            group.get_by_role("button", name="Add a row").click()
        group.get_by_label("Name").last.fill(name)
        group.get_by_label("Value").last.fill(value)


def add_check(page, kind, **options):
    page.get_by_label("Kind of check").select_option(kind)
    press(page, "Add the check")
    check = page.locator("[data-list] > fieldset").last
    check.get_by_text("More options").click()
    for name, text in options.items():
        check.locator(f"[name*=':in:{name}:']").fill(text)


def test_the_fixture_has_every_kind_of_check():
    assert all(f"- {kind}" in EVERY_FIELD_EVAL for kind in CHECKS)


def test_saving_untouched_forms_changes_no_byte(site, page, eval_path):
    original_text = eval_path.read_text()
    case_ids = [row["id"] for row in site[1].ok("list_cases", {"eval": "fields"})["rows"]]
    for path in ["/setup/fields", *(f"/cases/fields?case={case_id}" for case_id in case_ids)]:
        page.goto(path)
        save_and_wait(page)
        assert eval_path.read_text() == original_text, path


def test_saving_changes_only_the_edited_values(page, eval_path):
    original_text = eval_path.read_text()
    page.goto("/cases/fields?case=data-point")
    page.get_by_role("group", name="Inputs").get_by_label("Value").first.fill("2.1")
    page.locator("[name*=':in:min:']").first.fill("0")
    attribute_check = page.get_by_role("group", name="Attribute")
    attribute_check.get_by_text("More options").click()
    attribute_check.get_by_role("checkbox").check()
    save_and_wait(page)
    expected_text = (
        original_text.replace("version: 2.10", "version: 2.1")
        .replace("min: 1.0", "min: 0")
        .replace("expected: 45.50}", "expected: 45.50, negate: true}")
    )
    assert eval_path.read_text() == expected_text


def test_removing_a_row_keeps_the_spelling_of_the_others(page, eval_path):
    page.goto("/cases/fields?case=data-point")
    page.get_by_role("group", name="Inputs").get_by_role("button", name="Remove").last.click()
    save_and_wait(page)
    assert_inputs_keep_their_spelling(eval_path)
    assert "x #y" not in eval_path.read_text()


def test_a_rest_round_trip_keeps_the_spelling_of_numbers(site, eval_path):
    definition = site[1].ok("get_eval", {"eval": "fields"})
    case = definition["data"]["cases"][0]
    del case["inputs"]["blank"], case["checks"][1]
    arguments = {"eval": "fields", "case": case, "replaces": "data-point"}
    site[1].ok("save_case", arguments | {"version": definition["version"]})
    assert_inputs_keep_their_spelling(eval_path)
    assert "- contains: 1.10  # a version" in eval_path.read_text()


def test_typed_text_stays_that_text(site, page):
    texts = ["2.10", "12E3", "45.50", "007", "-0", "12345678901234567890", "No: order #5", "[a]"]
    text_rows = [(f"key{index}", text) for index, text in enumerate(texts)]
    fact_rows = [*text_rows, ("order", "1001"), ("quote", '"Hi"'), ("vip", "true")]
    open_new_case(site, page, "simulation")
    fill_rows(page, "What the customer knows", fact_rows)
    fill_rows(page, "What the agent sees", [*text_rows, ("age", "42"), ("code", '"42"')])
    add_check(page, "exact_match", expected="2.10")
    save_and_wait(page)
    case = get_case(site, "new", 0)
    assert case["customer"]["knows"] == dict(fact_rows)
    assert case["data"] == dict(text_rows) | {"age": 42, "code": "42"}
    assert case["checks"] == [{"exact_match": "2.10"}]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("order", "A1"), ("", "gold")], "'gold' has no name"),
        ([("", "gold"), ("order", "A1")], "'gold' has no name"),
        ([("order", "A1"), ("order ", "B2")], "rows have the name 'order'"),
    ],
)
def test_rows_that_would_overwrite_each_other_are_rejected(site, page, rows, message):
    open_new_case(site, page, "simulation")
    fill_rows(page, "What the customer knows", rows)
    press(page, "Save")
    expect_error(page, message)


def test_structured_options_accept_yaml_and_comma_separated_names(site, page):
    open_new_case(site, page, "simulation")
    add_check(page, "tool_count", expected='{search: 2, refund: "<= 1"}', ignore="log, ping")
    add_check(page, "tool_order", expected="[get_order, issue_refund]")
    add_check(page, "match", schema="type: object", field="[a, b]")
    add_check(page, "grounded", context="inputs.policy")
    page.get_by_text("Tools, mocks and more").click()
    page.get_by_label("Mocks").fill("get_order: {returns: {note: order #5, total: 45.50}}")
    save_and_wait(page)
    assert get_case(site, "new", 0)["checks"] == [
        {"tool_count": {"expected": {"search": 2, "refund": "<= 1"}, "ignore": ["log", "ping"]}},
        {"tool_order": ["get_order", "issue_refund"]},
        {"match": {"field": ["a", "b"], "schema": {"type": "object"}}},
        {"grounded": "inputs.policy"},
    ]
    assert "{note: 'order #5', total: 45.50}" in (site[0].root / "evals/new.yaml").read_text()


def test_debug_inputs_keep_a_hash_sign(page):
    page.goto("/traces")
    page.get_by_label("On the subject of").select_option("main")
    page.get_by_label("Or inputs").fill("text: Where is order #123?")
    press(page, "Try it")
    expect(page.locator("main")).to_contain_text("Hi-Where is order #123?")


def test_saving_tags_keeps_the_other_edits(site, page, eval_path):
    page.goto("/setup/fields")
    page.get_by_label("Title").fill("Retitled")
    page.get_by_label("Tags").fill("one")
    press(page, "Save tags")
    expect(page.locator("#tags output")).to_contain_text("Done")
    expect(page.get_by_label("Title")).to_have_value("Retitled")
    page.get_by_label("Tags").fill("one, two")
    save_and_wait(page)
    data = yaml.safe_load(eval_path.read_text())
    assert (data["name"], data["tags"]) == ("Retitled", ["one", "two"])


def test_saving_an_untouched_scorecard_changes_no_byte(site, page):
    text = """
        name: 2.10
        pass_mark: 0.50
        criteria:
          - {use: quality.clear, weight: 1.50}
          - {name: Kind, question: Is it kind?, critical: false, ratings: {Yes: 1.0, No: 0.00}}
    """
    path = site[0].write("scorecards/own.yaml", text)
    page.goto("/scorecards?name=own")
    press(page, "Save")
    page.wait_for_url("**/scorecards")
    assert path.read_text() == textwrap.dedent(text).removeprefix("\n")


def test_changing_a_password_keeps_the_role(site, page):
    site[1].ok("add_user", {"name": "vera", "role": "propose"})
    page.goto("/settings")
    page.get_by_text("Add or change an account").click()
    page.get_by_label("User's name").fill("vera")
    page.get_by_label("Password").fill(PASSWORD)
    with page.expect_navigation():
        press(page, "Change")
    assert {"name": "vera", "role": "propose"} in site[1].ok("list_users")


def test_changing_a_models_name_keeps_its_server(site, page):
    address = "http://localhost:1/v1"
    site[1].ok("connect_model", {"role": "customer", "model": "openai:a", "base_url": address})
    page.goto("/settings")
    page.get_by_text("Choose a model").click()
    page.locator("select[name=role]").first.select_option("customer")
    page.locator("[name=model]").fill("openai:b")
    with page.expect_navigation():
        press(page, "Use this model")
    models = yaml.safe_load((site[0].root / "greenroom.yaml").read_text())["models"]
    assert models["customer"] == {"model": "openai:b", "base_url": address}


def test_one_settings_form_keeps_what_is_typed_in_another(page):
    page.goto("/settings")
    page.get_by_text("Add a routine").click()
    page.get_by_label("Routine's name").fill("half typed")
    page.get_by_text("Add a channel").click()
    page.get_by_label("Channel's name").fill("kept")
    page.get_by_label("Variable that holds its address").fill("KEPT_URL")
    press(page, "Add the channel")
    expect(page.get_by_role("region", name="Channels")).to_contain_text("kept")
    expect(page.get_by_label("Routine's name")).to_have_value("half typed")
    expect(page.get_by_label("Routine's name")).to_be_visible()


def test_connecting_an_agent_under_an_existing_name_is_rejected(site, page):
    site[1].ok("connect_agent", {"name": "remote", "url": "http://localhost:1/a"})
    page.goto("/settings")
    page.get_by_text("Connect an HTTP agent").click()
    page.get_by_label("Agent's name").fill("remote")
    page.get_by_label("Address", exact=True).fill("http://localhost:1/b")
    press(page, "Connect")
    expect_error(page, "an agent 'remote' already")
    assert "localhost:1/a" in (site[0].root / "greenroom.yaml").read_text()
    with page.expect_navigation():
        press(page, "Update the agent")
    assert "localhost:1/b" in (site[0].root / "greenroom.yaml").read_text()


CARD = {"criteria": [{"name": "Kind", "question": "Is it kind?"}]}


@pytest.mark.parametrize(
    ("operation", "first_arguments", "changed_arguments"),
    [
        ("add_channel", {"name": "team", "url_variable": "A_URL"}, {"url_variable": "B_URL"}),
        ("save_routine", {"name": "daily", "routine": {"cron": "@daily", "evals": "main"}}, {}),
        ("save_scorecard", {"name": "card", "data": CARD}, {"data": CARD | {"name": "Other"}}),
        ("add_user", {"name": "Ann"}, {"name": "ann", "role": "publish"}),
        ("save_eval", {"eval": "twice", "data": {"target": "rules"}}, {"data": {"name": "Other"}}),
    ],
)
def test_adding_under_an_existing_name_is_rejected(
    site, operation, first_arguments, changed_arguments
):
    project, server = site
    server.ok(operation, first_arguments)
    state = project.state()
    reply = server.call(operation, first_arguments | changed_arguments)
    assert (reply.status, "already" in reply.json()["error"]) == (400, True)
    assert project.state() == state


def test_settings_in_a_release_show_the_releases_agents_and_models(site, page):
    server = site[1]
    server.ok("create_release", {"name": "idea"})
    server.ok("connect_agent", {"name": "only-here", "url": "http://localhost:1"}, release="idea")
    server.ok("connect_model", {"role": "judge", "model": "openai:newer"}, release="idea")
    page.goto("/settings?release=idea")
    expect(page.get_by_role("region", name="Agents")).to_contain_text("only-here")
    expect(page.get_by_role("region", name="Models")).to_contain_text("openai:newer")
    page.goto("/settings")
    expect(page.get_by_role("region", name="Agents")).not_to_contain_text("only-here")


def test_a_workbook_is_uploaded_whole_and_its_notes_are_shown(site, page):
    sheets = {
        "Refunds": [["Question", "Owner"], ["Refund me", "Ann"]],
        "Shipping": [["Question"], ["Where is it?"]],
        "Legend": [["Colors"]],
    }
    page.goto("/new")
    page.get_by_label("CSV or xlsx").set_input_files(
        site[0].write("../in.xlsx", build_workbook(sheets))
    )
    page.get_by_label("Id of the new eval").fill("refunds")
    page.locator("select[name=target]").first.select_option("rules")
    press(page, "Import")
    expect_error(page, "an eval 'refunds' already")
    page.get_by_label("Id of the new eval").fill("workbook")
    press(page, "Import")
    expect(page.get_by_role("region", name="Cases")).to_contain_text("Where is it?")
    for text in ("Added 2 cases", "Legend", "Owner"):
        expect(page.locator("#notice")).to_contain_text(text)


def test_a_rest_round_trip_does_not_save_a_redaction_marker(site):
    key = "sk-proj-" + "Ab3dE6gH9jK2mN5pQ8sT1vW4"
    case = {"id": "leak", "customer": "Hi", "checks": [{"contains": key}]}
    path = site[0].write("evals/leak.yaml", {"target": "rules", "cases": [case]})
    definition = site[1].ok("get_eval", {"eval": "leak"})
    data = definition["data"] | {"name": "Leak"}
    site[1].ok("save_eval", {"eval": "leak", "data": data, "version": definition["version"]})
    assert yaml.safe_load(path.read_text()) == {"target": "rules", "cases": [case], "name": "Leak"}


def test_a_simulation_without_a_customer_is_rejected(site, page):
    open_new_case(site, page, "simulation")
    page.get_by_label("Opening message").fill("")
    press(page, "Save")
    expect_error(page, "nothing to talk about")


def test_a_second_click_while_the_next_page_loads_adds_no_second_case(site, page):
    open_new_case(site, page, "simulation")
    page.route("**/evals/new", lambda route: route.fulfill(status=204))  # the page stays
    with page.expect_request("**/evals/new"):
        press(page, "Save")
    expect(page.locator("main form").first).to_have_attribute("aria-busy", "true")
    press(page, "Save")
    assert len(site[1].ok("get_eval", {"eval": "new"})["data"]["cases"]) == 1


def test_a_releases_result_links_to_that_releases_case(site, page):
    site[0].git("branch", "linked")
    run = site[0].report("run", "main", "--release", "linked")
    page.goto(f"/runs/{run['id']}/0")
    link = page.get_by_role("link", name="Edit the case")
    expect(link).to_have_attribute("href", "/cases/main?release=linked&case=ann")
