"""Secrets are redacted from users' values wherever they come from, and verdicts stay right."""

import json
import subprocess
import sys

import pytest

from greenroom.utils.redaction import Secrets, add_observed_variables, get_observed_variables

PADDING = "x" * 30
OPENAI_KEY = "sk" + "-proj-FAKE0" + PADDING
ECHO_CHECKS = [{"contains": "ok"}]


def read_stored_bytes(project):
    paths = (project.root / ".greenroom").glob("history.db*")
    return b"".join(path.read_bytes() for path in paths)


def run_and_collect_output(project, env, status=1):
    """Run the eval, and return every report and the history as one lowercase text."""
    reports = ["--markdown", "report.md", "--junit", "report.xml"]
    outputs = [
        project.cli("run", *reports, status=status, env=env),
        project.cli("export", "last"),
        project.cli("export", "last", "--format", "csv"),
    ]
    texts = [output.stdout + output.stderr for output in outputs]
    texts += [(project.root / name).read_text() for name in reports[1::2]]
    return "".join([*texts, read_stored_bytes(project).decode("latin-1")]).lower()


def test_variables_set_at_import_or_during_a_case_are_redacted(project):
    project.code("""
        os.environ["IMPORT_TOKEN"] = "FAKE" + "-at-import"
        removed = os.environ.pop("REMOVED_KEY")
        def main(text):
            os.environ["CASE_TOKEN"] = value = "FAKE" + "-in-case"
            del os.environ["CASE_TOKEN"]
            raise RuntimeError(" ".join([os.environ["IMPORT_TOKEN"], value, removed]))
    """)
    project.eval(target="flow:main", checks=ECHO_CHECKS, cases=[{"inputs": "a"}])
    output = run_and_collect_output(project, {"REMOVED_KEY": "FAKE-removed"}, status=3)
    assert "fake-" not in output
    assert "[secret import_token] [secret case_token] [secret removed_key]" in output


@pytest.mark.parametrize("path", [".env", ".env.local", "agent/.env", "config/production.env"])
def test_env_file_values_are_redacted_without_entering_the_environment(project, path):
    project.write(path, "export A_KEY='FAKE-quoted'\nDB_PASS=FAKE-bare # comment\nMODE=complete\n")
    project.code(f"def main(text): return open({path!r}).read()")
    project.eval(target="flow:main", checks=ECHO_CHECKS, cases=[{"inputs": "a"}])
    output = run_and_collect_output(project, {})
    assert "fake-" not in output
    assert "[secret a_key]" in output and "mode=complete" in output


def test_the_users_env_file_is_redacted_when_a_release_runs(project):
    env_path = project.write(".env", "A_KEY=FAKE-untracked\n")
    project.write(".gitignore", ".env\n")
    project.code(f"""
        import subprocess
        def main(text): return subprocess.check_output(["cat", {str(env_path)!r}], text=True)
    """)
    project.eval(target="flow:main", checks=ECHO_CHECKS, cases=[{"inputs": "a"}])
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in ("init -qb main", "add .", "commit -qm first"):
        subprocess.run(["git", *identity, *command.split()], cwd=project.root, check=True)
    project.cli("release", "new", "next")
    run = project.report("run", "--release", "next", status=1)
    assert run["results"][0]["output"] == "A_KEY=[secret A_KEY]\n"


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        *(
            (name, "FAKEvalue0123", "FAKEvalue0123")
            for name in [
                "OPENAI_API_KEY_2",
                "KEY2",
                "DB_PASS",
                "GITHUB_PAT",
                "MYSQL_PWD",
                "PGPASSWORD",
                "SECRET_KEY_BASE",
                "apiKeyProd",
                "BASIC_AUTH",
                "SERVICE_CREDENTIALS",
            ]
        ),
        ("SLACK_WEBHOOK_URL", "https://hooks.invalid/services/T0/FAKEhook0123", "FAKEhook0123"),
        ("SENTRY_DSN", "https://FAKEdsn0123@errors.invalid/1", "FAKEdsn0123"),
        ("DATABASE_URL", "postgresql://me:FAKE%40pass@db.invalid/app", "FAKE@pass"),
        ("STORAGE", "AccountName=shop;AccountKey=FAKEkey0123", "FAKEkey0123"),
        ("SERVICE", '{"type": "account", "private_key": "FAKEkey0123"}', "FAKEkey0123"),
        ("API_KEYS", "FAKEfirst01,FAKEsecond02", "FAKEsecond02"),
    ],
)
def test_secret_variables_are_recognized(name, value, secret):
    secrets = Secrets(assignments=[(name, value)])
    assert secrets.mask(f"got {secret}.").startswith(f"got [secret {name}")
    assert "FAKE" not in secrets.mask(value)


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        (
            "RETURN_URL",
            "https://shop.invalid/?status=complete&author=somebody",
            "complete somebody",
        ),
        ("PWD", "/home/somebody/project", "/home/somebody/project"),
        ("OLDPWD", "/home/somebody/project", "/home/somebody/project"),
        ("SSH_AUTH_SOCK", "/tmp/agent.1234", "/tmp/agent.1234"),
        ("TOKEN_URL", "https://login.invalid/token", "https://login.invalid/token"),
        ("GIT_AUTHOR_NAME", "Some Body", "Some Body"),
        ("PASS_MESSAGE", "All tests passed", "All tests passed"),
        ("SORT_KEY", "created_at", "created_at"),
        ("NOTHING", "", "a risk-assessment-for-the-new-customer-plan, sk-telecom-customer-service"),
    ],
)
def test_ordinary_values_are_not_secrets(name, value, text):
    assert Secrets(assignments=[(name, value)]).mask(text) == text


@pytest.mark.parametrize(
    "key",
    [
        OPENAI_KEY,
        "gh" + "p_FAKE00" + PADDING,
        "AK" + "IA" + "FAKE0" * 3 + "0",
        "xo" + "xb-1234567890-FAKE0" + PADDING,
        "AI" + "zaFAKE0" + PADDING,
        "sk" + "_live_FAKE0" + PADDING,
        "ey" + "JFAKE0FAKE0.ey" + "JFAKE0FAKE0.FAKE0",
        "-----BEGIN " + "PRIVATE KEY-----\nFAKE0\n-----END PRIVATE KEY-----",
    ],
    ids=lambda key: key[:3],
)
def test_known_key_formats_are_redacted_without_a_variable(key):
    document = json.loads(Secrets().dump({"output": f"Key:\n{key} is set", key: 1}))
    assert "FAKE" not in str(document)
    assert document["output"].startswith("Key:\n[secret ") and document["output"].endswith("is set")


def test_truncated_copies_and_derived_case_ids_do_not_leak(project):
    secret = "FAKEvalue0123" * 10
    project.code("def main(text): return 'The key is ' + text")
    checks = [{"contains": {"text": secret, "negate": True}}, {"contains": "key is"}]
    cases = [{"inputs": secret}, {"inputs": f"use {OPENAI_KEY}"}]
    project.eval(target="flow:main", checks=checks, cases=cases)
    output = run_and_collect_output(project, {"LONG_KEY": secret})
    assert "fakevalue" not in output and "fake0" not in output


def test_greenrooms_own_fields_are_never_redacted(project):
    project.code("def main(text): return text")
    project.write(
        "evals/refund-flow.yaml",
        {
            "target": "flow:main",
            "checks": ["exact_match"],
            "cases": [{"id": "a", "inputs": "complete", "expected": "complete"}],
        },
    )
    words = ["complete", "expected", "min_pass_rate", "exact_match", "refund-flow", "finished"]
    env = {f"WORD{index}_KEY": word for index, word in enumerate(words)}
    run = project.report("run", env=env)
    assert (run["state"], run["eval"], run["min_pass_rate"]) == ("complete", "refund-flow", 1)
    [result] = run["results"]
    assert result["output"] == result["expected"] == "[secret WORD0_KEY]"
    assert result["scores"][0]["check"] == run["summary"]["checks"][0]["check"] == "exact_match"
    listing = project.cli("runs", env=env).stdout
    assert "refund-flow" in listing and "[secret" not in listing


def test_two_secrets_in_one_variable_stay_different(project):
    project.code("""
        def main(text):
            os.environ["SESSION_TOKEN"] = "FAKE-token-" + text
            return os.environ["SESSION_TOKEN"]
    """)
    project.eval(
        target="flow:main", checks=[{"contains": "FAKE"}], cases=[{"inputs": t} for t in "ab"]
    )
    first, second = (result["output"] for result in project.report("run")["results"])
    assert first != second and "FAKE" not in first + second


def test_case_ids_that_contain_keys_do_not_collide(project):
    cases = [{"id": OPENAI_KEY + text, "output": text, "expected": "a"} for text in "ab"]
    project.eval(checks=["exact_match"], cases=cases)
    project.cli("run", status=1)
    results = project.report("rescore", "last", status=1)["results"]
    assert [result["status"] for result in results] == ["passed", "failed"]
    assert results[0]["case"] != results[1]["case"]


def write_leaking_eval(project, checks):
    project.code("""
        def main(text): return "ok " + os.environ["VALUE_KEY"]
        def is_safe(output): return "FAKE" not in output
    """)
    project.eval(target="flow:main", checks=checks, cases=[{"inputs": "a"}])


@pytest.mark.parametrize(
    ("env", "status", "passed"),
    [
        ({"VALUE_KEY": "FAKE-value"}, 1, False),
        ({"RENAMED_KEY": "FAKE-value"}, 1, False),
        ({"VALUE_KEY": "rotated-value"}, 3, None),
        ({}, 3, None),
    ],
    ids=["same", "renamed", "rotated", "unset"],
)
def test_rescore_never_passes_a_leak(project, env, status, passed):
    write_leaking_eval(project, [{"python": "flow:is_safe"}, {"contains": "ok"}])
    project.cli("run", status=1, env={"VALUE_KEY": "FAKE-value"})
    for _ in range(2):  # a rescored run is rescored alike
        [result] = project.report("rescore", "last", status=status, env=env)["results"]
        assert [score["passed"] for score in result["scores"]] == [passed, True]


def test_rescore_restores_a_formatted_key_that_the_check_names(project):
    project.code(f"def main(text): return {OPENAI_KEY!r}")
    checks = [{"contains": {"text": OPENAI_KEY, "negate": True}}]
    project.eval(target="flow:main", checks=checks, cases=[{"inputs": "a"}])
    project.cli("run", status=1)
    assert project.report("rescore", "last", status=1)["results"][0]["status"] == "failed"


def test_record_redacts_and_score_never_passes_the_leak(project):
    project.code("""
        with greenroom.record("call") as call:
            os.environ["LATE_KEY"] = call.output = "FAKE" + "-recorded"
            del os.environ["LATE_KEY"]
    """)
    subprocess.run([sys.executable, "flow.py"], cwd=project.root, check=True)
    assert b"FAKE-" not in read_stored_bytes(project)
    project.eval(checks=[{"contains": {"text": "FAKE", "negate": True}}])
    project.cli("score", "main", status=3)
    project.cli("score", "main", status=1, env={"LATE_KEY": "FAKE-recorded"})


def test_forwarded_variables_reach_existing_instances():
    secrets = Secrets()
    pairs = [(f"FORWARDED_{index}_KEY", f"FAKE-forwarded-{index:03}") for index in range(300)]
    add_observed_variables(pairs)
    assert get_observed_variables()[-300:] == pairs
    assert secrets.mask("a FAKE-forwarded-299") == "a [secret FORWARDED_299_KEY]"


def test_a_secret_that_becomes_known_later_is_redacted_from_earlier_results(project):
    project.code("""
        def main(text):
            if text == "second":
                time.sleep(0.2)  # until the first result is stored
                os.environ["LATE_TOKEN"] = "FAKE" + "-issued"
            return "FAKE" + "-issued"
    """)
    cases = [{"inputs": "first"}, {"inputs": "second"}]
    project.eval(target="flow:main", concurrency=1, checks=ECHO_CHECKS, cases=cases)
    assert "fake-" not in run_and_collect_output(project, {})


def test_short_secrets_are_redacted_only_if_they_are_not_words():
    secrets = Secrets(assignments=[("A_PASSWORD", "hunter2"), ("B_PASSWORD", "orange")])
    assert secrets.mask("hunter2 or orange") == "[secret A_PASSWORD] or orange"


def test_credentials_anywhere_in_the_configuration_are_redacted(project):
    targets = {
        "local": {"python": "flow:main", "with": {"api_key": "FAKE-option", "mode": "complete"}},
        "program": {"command": "agent --token FAKE-argument --password=FAKE-joined"},
        "remote": {"http": {"url": "http://agent.invalid", "body": {"secret": "FAKE-body"}}},
    }
    project.write("greenroom.yaml", {"targets": targets})
    project.code("def main(text, api_key, mode): return open('greenroom.yaml').read()")
    project.eval(target="local", checks=[{"contains": "absent"}], cases=[{"inputs": {"text": "a"}}])
    output = run_and_collect_output(project, {})
    assert "fake-" not in output and '\\"mode\\": \\"complete' in output
