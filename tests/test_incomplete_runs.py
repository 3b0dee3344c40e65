"""A run that was cut short shows its reason, and is not taken for the eval's result."""

import pytest
from playwright.sync_api import expect
from serving import serving
from support import Project, wait_for
from test_pages import browser, visit  # noqa: F401


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Yield a server, a complete run, and a later run that the quota cut short."""
    project = Project(tmp_path_factory.mktemp("incomplete") / "project")
    project.code("def reply(message): return 'Hello'")
    project.write("greenroom.yaml", {"quota": {"simulations_per_month": 3}})
    cases = [{"id": text, "customer": {"script": [text]}} for text in ("hi", "ho")]
    project.eval(target="flow:reply", checks=[{"contains": "Hello"}], cases=cases)
    complete_run = project.report("run")
    project.report("run", "--case", "hi")
    incomplete_run = project.run()
    with serving(project, "--no-worker") as server:
        yield server, complete_run["id"], incomplete_run.id


def test_incomplete_and_partial_runs_do_not_replace_the_latest_result(site):
    server, complete_id, incomplete_id = site
    [row] = server.ok("eval_overview")
    assert (row["last"]["id"], row["incomplete"]["id"]) == (complete_id, incomplete_id)
    assert row["rates"] == [1]


def test_an_incomplete_run_is_not_a_point_of_the_trend(site):
    server, complete_id, _ = site
    [trend] = server.ok("trends", {"eval": "main"})
    assert [point["run"] for point in trend["runs"]] == [complete_id]


def test_pages_give_the_reason_and_no_pass_rate(browser, site):  # noqa: F811
    server, _, incomplete_id = site
    with visit(browser, server) as page:
        for path in ("/", "/evals/main", "/runs", f"/runs/{incomplete_id}"):
            page.goto(path)
            expect(page.locator("main")).to_contain_text("monthly simulation limit")
            expect(page.locator("main")).to_contain_text("Incomplete")
            expect(page.locator("main")).not_to_contain_text("0/2 passed")
        expect(page.locator("main")).not_to_contain_text("Pass rate")


def test_a_stopped_run_says_so_and_is_no_result(browser, project):  # noqa: F811
    project.code("""
        def main(text):
            open("started", "w").close()
            while not os.path.exists("stop-requested"):
                time.sleep(0.02)
            time.sleep(0.05)
            return text
    """)
    cases = [{"inputs": f"case {index}"} for index in range(2000)]
    project.eval(target="flow:main", checks=[{"contains": "case"}], cases=cases, concurrency=1)
    with project.start("run") as process:
        wait_for((project.root / "started").exists)
        project.cli("stop", "last")
        project.write("stop-requested", "")
        process.communicate()
    with serving(project, "--no-worker") as server, visit(browser, server) as page:
        expect(page.get_by_role("region", name="Evals")).to_contain_text("It was stopped")
        assert server.ok("eval_overview")[0]["last"] is None
