"""Several reviewers, several runs and scorecards, through the operations and in Chromium."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from serving import serving
from support import HOSTED
from test_pages import PASSWORD, browser, press, visit  # noqa: F401

from greenroom.services.reviews.queue import review_item, review_queue
from greenroom.spec.errors import UsageError
from greenroom.spec.people import Caller
from greenroom.workspace import team
from greenroom.workspace.base import Workspace

DEPTH = {"name": "depth", "question": "How deep?", "ratings": {"Some": 0.5, "All": 1, "None": 0}}
TONE = {"name": "tone", "question": "Is it warm?", "scored_by": "person"}


def answer_as(project, author, answer, run="last", item="1.1", **arguments):
    with Workspace(project.root, caller=Caller(author, "propose")) as workspace:
        return review_item(workspace, run, item, answer, **arguments)


def get_review(project, run="last"):
    return project.report("show", run)["results"][0]["scores"][0]["review"]


def run_rating(project, outputs=("x",)):
    project.eval(checks=["rating"], cases=[{"id": output, "output": output} for output in outputs])
    return project.run()


def run_scorecard(project, criterion, **fields):
    project.write("scorecards/card.yaml", {"criteria": [criterion]})
    cases = [{"output": "right"}, {"output": "wrong"}]
    project.eval(scorecard="card", checks=[{"contains": "right"}], cases=cases)
    return project.run(**fields)


def test_another_persons_answer_is_not_replaced_unnamed(project):
    run_rating(project)
    answer_as(project, "ann", "Poor", note="rude")
    error = project.cli("review", "--item", "1.1", "--answer", "Good", status=2).stderr
    assert "ann has already answered Poor" in error
    assert get_review(project)["author"] == "ann"


def test_answer_in_an_identical_run_is_protected_too(project):
    first, second = run_rating(project), run_rating(project)
    answer_as(project, "ann", "Good", first.id)
    with pytest.raises(UsageError, match="ann has already answered Good"):
        answer_as(project, "bob", "Acceptable", second.id)


def test_replaced_answer_stays_beside_the_new_one(project):
    run_rating(project)
    answer_as(project, "ann", "Poor", note="rude")
    project.cli("review", "--item", "1.1", "--answer", "Good", "--replace", "ann")
    review = get_review(project)
    assert review["answer"] == "Good"
    assert [(r["author"], r["answer"], r["note"]) for r in review["earlier"]] == [
        ("ann", "Poor", "rude")
    ]


def test_person_may_change_their_own_answer(project):
    run_rating(project)
    answer_as(project, "ann", "Good")
    assert answer_as(project, "ann", "Poor", note="rude").summary.failed == 1


def test_agreeing_first_gives_no_right_to_overrule(project):
    run_rating(project)
    answer_as(project, "ann", "Good")
    answer_as(project, "bob", "Good")
    with pytest.raises(UsageError, match="ann has already answered Good"):
        answer_as(project, "bob", "Acceptable")


def test_only_one_of_two_simultaneous_answers_is_recorded(project, database):
    run_rating(project)
    with ThreadPoolExecutor() as pool:
        answers = {"ann": "Good", "bob": "Acceptable"}
        futures = {name: pool.submit(answer_as, project, name, answers[name]) for name in answers}
    [winner] = [name for name, future in futures.items() if not future.exception()]
    assert get_review(project)["author"] == winner


def test_simultaneous_answers_to_different_items_all_count(project, database):
    run_rating(project, "abcdef")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: answer_as(project, "ann", "Good", item=f"{n}.1"), range(1, 7)))
    assert project.report("show", "last")["summary"]["passed"] == 6


def test_answer_reaches_every_run_with_the_same_result(project, database):
    for outputs in ("ab", "ba", "c"):
        run_rating(project, outputs)
    answer_as(project, "ann", "Good", run_rating(project, "a").id)
    assert [run["summary"]["passed"] for run in project.json("runs")["runs"]] == [1, 0, 1, 1]


def test_queue_settles_a_run_that_was_imported_after_the_review(project):
    exported = run_rating(project)
    project.cli("export", "last", "-o", "run.json")
    (project.root / ".greenroom").rename(project.root / "old")
    answer_as(project, "ann", "Good", run_rating(project).id)
    project.cli("import", "runs", "run.json")
    with Workspace(project.root) as workspace:
        assert review_queue(workspace, exported.id) == []
    assert project.report("show", exported.id)["summary"]["passed"] == 1


@pytest.mark.parametrize(("answer", "agreement"), [("Some", 1), ("None", 0), ("All", 0)])
def test_ratings_agree_only_if_they_are_equal(project, model, answer, agreement):
    run_scorecard(project, DEPTH, model=HOSTED)
    answer_as(project, "ann", answer, item="1.2")
    assert project.json("calibrate")["judges"][0]["agreement"] == agreement


def test_queue_asks_for_the_rating_of_a_failed_result(project):
    checks = [{"contains": "right"}, "rating"]
    project.results(checks=checks, cases=[{"output": "wrong"}, {"output": "right"}])
    assert [item["id"] for item in project.json("review")["items"]] == ["2.2", "1.2"]


def test_page_shows_another_persons_answer_before_replacing_it(project, browser):  # noqa: F811
    run = run_rating(project)
    with Workspace(project.root) as workspace:
        team.add_user(workspace, "bob", "propose", PASSWORD)
    with serving(project, "--no-worker") as server, visit(browser, server, "bob") as page:
        page.goto(f"/review/{run.id}")
        answer_as(project, "ann", "Poor", note="rude")
        press(page, "Good")
        expect(page.locator("output.fault")).to_contain_text("has already answered Poor")
        page.errors.clear()  # the console reports the refused request
        page.goto(f"/review/{run.id}?case=x")
        expect(page.locator(".reviewed")).to_contain_text("ann says Poor")
        press(page, "Good")
        page.wait_for_url("**start=1*")
        page.goto(f"/runs/{run.id}/0")
        expect(page.locator(".reviewed")).to_contain_text(["bob says Good", "ann said Poor"])


def test_page_counts_a_different_rating_as_disagreement(project, model, browser):  # noqa: F811
    run = run_scorecard(project, DEPTH, model=HOSTED)
    with serving(project, "--no-worker") as server, visit(browser, server) as page:
        page.goto(f"/review/{run.id}?case={run.results[0].case}&start=1")
        press(page, "None")
        page.wait_for_url("**start=2*")
        page.goto("/calibration")
        row = page.get_by_role("row").filter(has_text="How deep?")
        expect(row.get_by_role("cell").nth(2)).to_have_text("0%")


def test_page_asks_for_a_persons_criterion_on_a_failed_result(project, browser):  # noqa: F811
    run = run_scorecard(project, TONE)
    with serving(project, "--no-worker") as server, visit(browser, server) as page:
        page.goto(f"/review/{run.id}")
        press(page, "Yes")
        expect(page.get_by_role("heading", level=1)).to_contain_text("1 to go")
        press(page, "No")
        expect(page.get_by_text("Nothing more to review")).to_be_visible()
        page.goto(f"/runs/{run.id}")
        expect(page.locator(".figures div").filter(has_text="Quality")).to_have_text("Quality50%")


def test_page_settles_the_first_of_two_identical_runs(project, browser):  # noqa: F811
    first, second = run_rating(project), run_rating(project)
    with serving(project, "--no-worker") as server, visit(browser, server) as page:
        page.goto(f"/review/{second.id}")
        press(page, "Good")
        expect(page.get_by_text("Nothing more to review")).to_be_visible()
        page.goto(f"/runs/{first.id}")
        expect(page.get_by_role("main")).to_contain_text("1/1 passed")
