"""Capture masks PINs and account numbers that a label, a field or a question marks."""

import json

import pytest


@pytest.fixture
def bank(project):
    project.code("""
        @greenroom.tool
        def get_profile(): return {"account_number": 77120456}
        def main(message):
            return f"Account {get_profile()['account_number']}, {message}. What is your PIN?"
    """)
    project.eval(target="flow:main", cases=[])
    return project


def capture_debug_run(project, *arguments):
    project.cli("try", "main", *arguments)
    project.cli("capture", "last", "--into", "main")
    return (project.root / "evals/main.yaml").read_text()


def test_an_answer_to_a_question_about_a_pin_is_masked(bank):
    text = capture_debug_run(bank, "--says", "Please unlock my card now", "--says", "It is 48213")
    assert "48213" not in text and "77120456" not in text


def test_a_labeled_number_is_masked_throughout_and_the_case_still_passes(bank):
    text = capture_debug_run(bank, "--inputs", json.dumps("My PIN is 55917, order 31337"))
    assert "55917" not in text and "77120456" not in text and "31337" in text
    assert bank.run().ok


@pytest.mark.parametrize("text", ["account 99887766", "Acct #99887766", "account is 9988 7766"])
def test_a_long_number_after_the_word_account_is_masked(bank, text):
    eval_text = capture_debug_run(bank, "--says", f"My {text}, and my account 2024 statement")
    assert "9988" not in eval_text and "account 2024" in eval_text
