"""Try it, in real Chromium: a case is scored by its checks, and a debug run needs none."""

import shutil

import pytest
from playwright.sync_api import expect
from serving import serving
from support import HOSTED, REPOSITORY, FakeModel, Project
from test_pages import browser, judge, press, visit  # noqa: F401


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("debug_runs") / "project")
    ignored = shutil.ignore_patterns(".greenroom", "__pycache__")
    shutil.copytree(
        REPOSITORY / "examples/support", project.root, dirs_exist_ok=True, ignore=ignored
    )
    project.eval(target="rules", cases=[])
    with FakeModel() as model:
        model.answer = judge
        hosted = {"model": HOSTED, "base_url": f"{model.url}/v1"}
        config = {"targets": {"rules": "agent:reply"}, "workflows": {"warranty": "agent:warranty"}}
        models = dict.fromkeys(["judge", "customer"], hosted)
        project.write("greenroom.yaml", config | {"models": models})
        with serving(project, "--no-worker") as server:
            yield server


@pytest.fixture
def page(browser, server):  # noqa: F811
    with visit(browser, server) as page:
        yield page


def test_a_judged_case_shows_its_conversation_and_verdicts(page):
    page.goto("/cases/refunds?case=damaged-item")
    press(page, "Try it")
    for text in (
        "My mug arrived in pieces.",
        "What is your order number",
        "Passed criterion",
        "As quoted.",
        "Failed tool_order",
    ):
        expect(page.locator("main form").first).to_contain_text(text, use_inner_text=True)


def test_a_case_without_checks_shows_its_conversation(page):
    page.goto("/cases/main?kind=simulation")
    page.get_by_label("Opening message").fill("I want a refund.")
    press(page, "Try it")
    expect(page.locator("main")).to_contain_text("What is your order number")
    expect(page.locator("main")).not_to_contain_text("Passed")


def test_a_debug_run_ignores_the_evals_checks(server):
    case = {"customer": {"script": ["I want a refund."]}}
    debug_run = server.ok("try_case", {"eval": "tone", "case": case})
    assert "result" not in debug_run and "order number" in str(debug_run["trace"])
