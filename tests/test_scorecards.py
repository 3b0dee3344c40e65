import pytest
from support import HOSTED

CARD = """
    pass_mark: 0.7
    criteria:
      - name: solved
        question: Was it solved?
        ratings: {Fully: 1, Partly: {value: 0.5, means: Some of it}, Not: 0}
        weight: 3
      - {name: safe, question: Is it safe?, critical: true}
      - {name: sorry, question: Does it apologise?, not_applicable: Nothing went wrong., weight: 2}
"""


def rated(project, model, solved, safe, sorry, gate=False, **more):
    model.says(answer_1=solved, answer_2=safe, answer_3=sorry, **more)
    use = {"name": "card", "gate": gate}
    [result] = project.results(
        scorecard=use, checks=[{"contains": "a"}], cases=[{"output": "a"}], model=HOSTED
    )
    return result


@pytest.mark.parametrize(
    ("answers", "value", "passed"),
    [
        (("Fully", True, "yes"), 1, True),
        (("Partly", True, "yes"), 4.5 / 6, True),
        (("Partly", True, "not applicable"), 2.5 / 4, False),
        (("Fully", False, "yes"), 5 / 6, False),
    ],
)
@pytest.mark.parametrize("gate", [False, True])
def test_the_score_is_a_weighted_mean_that_gates_when_asked(
    project, model, answers, value, passed, gate
):
    project.write("scorecards/card.yaml", CARD)
    result = rated(project, model, *answers, gate=gate)
    assert (result.scorecard.value, result.scorecard.passed) == (pytest.approx(value), passed)
    assert result.status == ("failed" if gate and not passed else "passed")
    assert len(result.scores) == 1 + gate


@pytest.mark.parametrize(
    ("solved", "unsure", "status"),
    [("Fully", 2, "pending"), ("Fully", 3, "pending"), ("Not", 3, "failed")],
)
def test_an_unsure_rating_decides_nothing(project, model, solved, unsure, status):
    project.write("scorecards/card.yaml", CARD)
    result = rated(project, model, solved, True, "yes", True, **{f"certainty_{unsure}": "unsure"})
    assert (result.status, result.scorecard.value) == (status, None)


def test_a_result_keeps_the_version_of_its_card(project, model):
    project.write("scorecards/card.yaml", CARD)
    first = rated(project, model, "Fully", True, "yes")
    project.write("scorecards/card.yaml", CARD.replace("0.7", "0.9"))
    old = project.report("show", "last")
    assert (old["stale"], old["scorecard"]["pass_mark"]) == (True, 0.7)
    assert old["results"][0]["scorecard"]["version"] == first.scorecard.version
    assert rated(project, model, "Fully", True, "yes").scorecard.version != first.scorecard.version


def test_a_criterion_can_be_reused_and_left_to_a_person(project):
    project.write("scorecards/mine.yaml", "criteria: [{use: quality.clear, scored_by: person}]")
    [result] = project.results(
        scorecard="mine", checks=[{"contains": "a"}], cases=[{"output": "a"}]
    )
    [mark] = result.scorecard.marks
    assert (result.status, mark.name, mark.by, mark.rating) == ("pending", "clear", "person", None)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ("criteria: []", "needs a criterion"),
        ("criteria: [{name: a, question: b, ratings: {x: 5, y: 0}}]", "card.yaml:1"),
        ("criteria: [{name: a, question: b, wieght: 2}]", "Did you mean 'weight'"),
        ("criteria: [{use: quality.claer}]", "Did you mean 'clear'"),
        ("criteria: [{name: a, use: card.a}]", "uses itself"),
        (None, "main.yaml:2: there is no scorecards/card.yaml"),
    ],
)
def test_a_wrong_card_is_refused(project, card, message):
    if card:
        project.write("scorecards/card.yaml", card)
    assert message in project.refusal(scorecard="card", checks=["rating"], cases=[{"output": "a"}])


def test_a_card_that_does_not_gate_is_no_check(project):
    assert "no checks" in project.refusal(scorecard="quality", cases=[{"output": "a"}])
