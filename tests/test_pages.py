"""The pages, in real Chromium."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright
from serving import serving
from support import HOSTED, REPOSITORY, FakeModel, Project, verdicts

from greenroom.workspace import team
from greenroom.workspace.base import Workspace

AGENT = """
    @greenroom.tool
    def look_up(text): return {"found": text}
    def reply(message):
        look_up(message)
        return "Go away." if "rude" in message else f"Happy to help with: {message}"
"""
HOSTILE = "<script>alert(1)</script> ![x](http://127.0.0.1:1/x.png) =cmd() שלום"
PASSWORD = "correct horse"
AXE = REPOSITORY / ".ci" / "node_modules" / "axe-core" / "axe.min.js"
expect.set_options(timeout=30_000)


def judge(request):
    text = request["messages"][1]["content"]
    if "You route" in request["messages"][0]["content"]:
        action = "copy_eval" if "Copy" in text else "delete_eval"
        return {"steps": [{"words": text, "action": action}]}
    if "Fill in a form" in request["messages"][0]["content"]:
        return {"answer": "spare"}
    if "judge" not in request["messages"][0]["content"]:
        return {"goal_met": True, "gave_up": False, "message": "Thanks"}
    return verdicts(
        request,
        answer="Go away" not in text,
        quote="Go away" * ("Go away" in text),
        reason="As quoted.",
    )


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pages") / "project")
    for name in ("flow.py", "classifiers.py"):
        shutil.copy(REPOSITORY / "examples/triage" / name, project.root)
    project.code(AGENT, "agent.py")
    with FakeModel() as model:
        model.answer = judge
        hosted = {"model": HOSTED, "base_url": f"{model.url}/v1"}
        models = dict.fromkeys(["judge", "customer", "assistant"], hosted)
        targets = {"emails": "flow:handle_email", "bot": "agent:reply"}
        project.write("greenroom.yaml", {"targets": targets, "models": models})
        cases = [{"id": "odd", "customer": {"script": [HOSTILE]}, "tags": [HOSTILE]}]
        eval = {"name": HOSTILE, "target": "bot", "scorecard": "quality", "cases": cases}
        project.eval(eval | {"checks": [{"criterion": HOSTILE}, {"exact_match": HOSTILE}]})
        project.write(".gitignore", "__pycache__\n")
        git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
        for step in ("init -qb main", "add -A", "commit -qm start", "branch idea"):
            subprocess.run([*git, *step.split()], cwd=project.root, check=True)
        with Workspace(project.root) as workspace:
            for role in ("view", "propose", "publish"):
                team.add_user(workspace, role, role, PASSWORD)
        with serving(project) as server:
            yield project, server


@contextmanager
def visit(browser, server, role=None, **options):
    """Yield a page that has entered as `role`, or by the link. Its console must stay clean."""
    with browser.new_context(base_url=server.url, **options) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(30_000)
        page.goto("/" if role else server.link)
        if role:
            page.get_by_label("Name").fill(role)
            page.get_by_label("Password").fill(PASSWORD)
            press(page, "Log in")
            page.get_by_role("heading", name="Evals", exact=True).wait_for()
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", errors.append)
        page.on("dialog", lambda box: box.accept() if box.type == "confirm" else errors.append(box))
        page.errors = errors
        yield page
        assert errors == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def run_and_see(page, outcome):
    press(page, "Run")
    expect(page.get_by_role("heading", level=1)).to_contain_text(outcome)


def test_create_the_ten_emails_run_them_and_find_the_wrong_answers(browser, site):
    project, server = site
    emails = yaml.load(
        (REPOSITORY / "examples/triage/evals/triage.yaml").read_text(), yaml.CSafeLoader
    )["cases"]
    with visit(browser, server) as page:
        follow(page, "New eval")
        page.get_by_label("Id Short").fill("triage")
        page.get_by_label("Agent or flow").fill("emails")
        press(page, "Create")
        follow(page, "Setup")
        page.get_by_label("Kind of check").select_option("exact_match")
        press(page, "Add the check")
        page.get_by_label("Field").fill("classification")
        press(page, "Save")
        for case in emails:
            follow(page, "Add a data point")
            page.locator("[name='case.id']").fill(case["id"])
            for group, values in (
                ("Inputs", case["inputs"]),
                ("Expected output", case["expected"]),
            ):
                [(name, value)] = values.items()
                page.get_by_role("group", name=group).get_by_label("Name").fill(name)
                page.get_by_role("group", name=group).get_by_label("Value").fill(value)
            if case is emails[0]:
                press(page, "Try it")
                expect(page.locator("main output")).to_contain_text("classify")
            press(page, "Save")
        run_and_see(page, "8/10 passed")
        first = page.get_by_role("region", name="Results").get_by_role("link").first
        expect(first).to_have_text("payment-page-freezes")
        first.click()
        expect(page.locator("del").first).to_have_text("technical")
        expect(page.locator("ins").first).to_contain_text("billing")
    saved = yaml.safe_load((project.root / "evals/triage.yaml").read_text())
    assert saved["checks"] == [{"exact_match": {"field": "classification"}}]
    assert saved["cases"][0] == emails[0]


def test_import_simulations_read_a_failure_and_review_it(browser, site):
    project, server = site
    table = project.write(
        "../in.csv", "Question,Criteria\nHello,It is polite.\nBe rude,It is polite.\n"
    )
    with visit(browser, server, "publish") as page:
        follow(page, "New eval")
        page.get_by_label("CSV or xlsx file").set_input_files(table)
        page.get_by_label("Id of the new eval").fill("tone")
        page.locator("select[name=target]").first.select_option("bot")
        press(page, "Preview")
        expect(page.get_by_role("region", name="How each column was read")).to_contain_text("says")
        press(page, "Import")
        run_and_see(page, "1/2 passed")
        page.get_by_role("region", name="Results").get_by_role("link").first.click()
        expect(page.locator(".said.agent mark")).to_have_text("Go away")
        follow(page, "Review")
        page.keyboard.press("n")
        page.keyboard.type("asked for it")
        page.keyboard.press("Escape")
        page.keyboard.press("d")
        page.wait_for_url("**start=1*")
        follow(page, "Runs")
        expect(page.get_by_role("row", name="tone")).to_contain_text("2/2 passed")
        follow(page, "Judge")
        expect(page.get_by_role("row", name="It is polite.")).to_be_visible()


def test_a_proposer_edits_in_a_release_and_a_publisher_merges(browser, site):
    project, server = site
    with visit(browser, server, "propose") as page:
        follow(page, "New eval")
        expect(page.get_by_role("button", name="Create")).to_be_disabled()
        expect(page.get_by_text("Choose a release first").first).to_be_visible()
        follow(page, "Releases")
        page.get_by_label("Name").fill("spring")
        press(page, "Start a release")
        page.wait_for_url("**release=spring")
        page.goto("/cases/main?case=odd&release=spring")
        press(page, "Try it")
        expect(page.locator("main output").first).to_contain_text("Happy to help")
        page.goto("/evals/main?release=spring")
        run_and_see(page, "0/1 passed")
        follow(page, "Open the eval")
        follow(page, "Add a simulation")
        page.get_by_label("Fixed messages").fill("Hello")
        page.get_by_label("Most messages").fill("few")
        press(page, "Save")
        expect(page.locator("main output")).to_contain_text("must be a number")
        expect(page.get_by_label("Fixed messages")).to_have_value("Hello")
        assert "400" in page.errors.pop()
        page.get_by_label("Most messages").fill("")
        press(page, "Save")
        expect(page.get_by_text("Stale")).to_be_visible()
        run_and_see(page, "0/2 passed")
        page.goto("/releases/spring")
        expect(page.get_by_text("Added in this release")).to_be_visible()
        expect(page.get_by_role("button", name="Merge into main")).to_be_disabled()
    assert "Hello" not in (project.root / "evals/main.yaml").read_text()
    with visit(browser, server, "publish") as page:
        page.goto("/releases/spring")
        press(page, "Merge into main")
        expect(page.get_by_text("Merged")).to_be_visible()
    assert "Hello" in (project.root / "evals/main.yaml").read_text()


def test_capture_a_conversation_and_run_it(browser, site):
    project, server = site
    messages = [
        {"role": "user", "content": "Please send my invoice to jo@shop.org"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "look_up"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "found"},
        {"role": "assistant", "content": "Done."},
    ]
    log = project.write("../chat.jsonl", json.dumps({"messages": messages}))
    with visit(browser, server) as page:
        follow(page, "Traces")
        page.get_by_label("File").set_input_files(log)
        press(page, "Import conversations")
        follow(page, messages[0]["content"])
        page.get_by_label("Into the eval").fill("real")
        page.get_by_label("Agent, for a new eval").select_option("bot")
        press(page, "Capture")
        expect(page.get_by_text("Masked 1 values")).to_be_visible()
        expect(page.get_by_role("region", name="Cases")).to_contain_text("person1@example.com")
        run_and_see(page, "1/1 passed")


def test_the_assistants_proposals_are_approved_or_rejected(browser, site):
    project, server = site
    spare = project.root / "evals/spare.yaml"

    def ask(request):
        page.get_by_label("What would you like?").fill(request)
        press(page, "Send")
        return page.get_by_role("region", name="Proposal").last

    with visit(browser, server) as page:
        press(page, "Ask")
        expect(ask("Copy main as spare")).to_contain_text("+++ evals/spare.yaml")
        assert not spare.exists()
        if folder := os.environ.get("GREENROOM_SCREENSHOTS"):
            page.screenshot(path=Path(folder, "assistant.png"))
        press(page, "Approve")
        expect(page.get_by_role("log")).to_contain_text("Done.")
        expect(ask("Delete spare")).to_contain_text(
            "--- evals/spare.yaml\n+++ evals/spare.yaml\n@@ -1"
        )
        press(page, "Reject")
        expect(page.get_by_role("log")).to_contain_text("Nothing was changed")
        assert page.locator("#turns script").count() == 0
    assert spare.exists()


def test_a_routine_and_a_channel_are_set_up_in_the_settings(browser, site):
    project, server = site
    with visit(browser, server) as page:
        follow(page, "Settings")
        page.get_by_text("Add a routine").click()
        page.get_by_label("Routine's name").fill("weekly")
        page.get_by_label("Evals to run").fill("main")
        press(page, "Add the routine")
        expect(page.get_by_role("region", name="Routines")).to_contain_text("0 9 * * mon")
        page.get_by_text("Add a channel").click()
        page.get_by_label("Channel's name").fill("team")
        page.get_by_label("Variable that holds its address").fill("TEAM_URL")
        page.get_by_label("Events").fill("quota")
        press(page, "Add the channel")
        press(page, "Send a test")
        expect(page.get_by_role("region", name="Channels")).to_contain_text("TEAM_URL")
    saved = yaml.safe_load((project.root / "greenroom.yaml").read_text())
    assert saved["notifications"] == {"team": {"url": "${TEAM_URL}", "events": ["quota"]}}


def every_page(project, server):
    project.cli("run", "main", "--case", "odd", status=1)
    run = project.report("run", "main", "--case", "odd", status=1)["id"]
    trace = project.json("try", "main", "--says", HOSTILE)["traces"][0]["id"]
    others = [
        f"/runs/{r['id']}{end}"
        for r in server.ok("list_runs", {"eval": "triage"})
        for end in ("", "/8")
    ]
    return [
        *("/", "/new", "/evals/main", "/setup/main", "/cases/main", "/cases/main?case=odd"),
        *("/history/main", "/runs", f"/runs/{run}", f"/runs/{run}/0", f"/review/{run}?case=odd"),
        *(f"/review/{run}", "/calibration", f"/compare?b={run}", "/traces", f"/traces/{trace}"),
        *("/releases", "/releases/idea", "/scorecards", "/scorecards?name=quality", "/settings"),
        f"/explain/{run}",
        *others,
    ]


def inspect(page, path, name):
    """Check one page. GREENROOM_SCREENSHOTS names a folder in which to keep a picture of it."""
    assert page.goto(path).status == 200, path
    assert page.locator("main script, main img").count() == 0
    if folder := os.environ.get("GREENROOM_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True, caret="initial")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
    page.evaluate(AXE.read_text("utf-8"))
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    serious = [
        (v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")
    ]
    assert serious == [], path


@pytest.fixture
def _axe():
    if not AXE.exists():
        pytest.skip("axe-core is missing; .ci/run installs it")


@pytest.mark.usefixtures("_axe")
def test_every_page_is_accessible_and_a_viewer_can_change_nothing(browser, site):
    project, server = site
    paths = every_page(project, server)
    with visit(browser, server) as page:
        for number, path in enumerate(paths):
            inspect(page, path, f"wide-{number:02}")
    narrow = {"viewport": {"width": 390, "height": 700}, "color_scheme": "dark"}
    with visit(browser, server, "view", **narrow) as page:
        for number, path in enumerate(paths):
            inspect(page, path, f"narrow-{number:02}")
            assert page.locator("button[data-op]:enabled").count() == 0, path
        page.goto(paths[9])
        expect(page.locator(".said.customer p")).to_have_text(HOSTILE)
        csrf = {"X-CSRF-Token": page.locator("meta[name=csrf]").get_attribute("content")}
        forged = page.request.post("/forms/delete_eval", data='[["eval", "main"]]', headers=csrf)
        assert (forged.status, "role" in forged.text()) == (403, True)


@pytest.mark.usefixtures("_axe")
def test_an_empty_project_says_what_to_do(browser, project):
    paths = ["/", "/new", "/runs", "/compare", "/traces", "/releases", "/calibration", "/settings"]
    with serving(project, "--no-worker") as server, visit(browser, server) as page:
        for number, path in enumerate(paths):
            inspect(page, path, f"empty-{number:02}")
        page.goto("/")
        expect(page.get_by_role("link", name="Make the first eval")).to_be_visible()


def test_a_report_in_one_file_needs_no_server(browser, project):
    project.eval(checks=["exact_match"], cases=[{"output": HOSTILE, "expected": "x"}])
    project.run()
    project.cli("export", "last", "-o", "report.html")
    with browser.new_page() as page:
        page.goto((project.root / "report.html").as_uri())
        expect(page.locator("ins").first).to_contain_text("<script>alert(1)</script>")
        assert page.locator("script, link").count() == 0
        expect(page.locator("body")).to_have_css("font-size", "15px")
