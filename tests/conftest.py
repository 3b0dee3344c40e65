import os
import signal

import hypothesis
import pytest
from support import FakeModel, Project, start_postgres

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in os.environ:
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GREENROOM_DATABASE")):
            monkeypatch.delenv(name)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def model(monkeypatch):
    with FakeModel() as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{fake.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url)
        yield fake


@pytest.fixture(scope="session")
def postgres():
    with start_postgres() as new_database:
        yield new_database


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, monkeypatch):
    """Run the test on each kind of history."""
    if request.param == "postgresql":
        monkeypatch.setenv("GREENROOM_DATABASE_URL", request.getfixturevalue("postgres")())
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("GREENROOM_TEST_ALL"):
        report.outcome = "failed"
        report.longrepr = f"GREENROOM_TEST_ALL allows no skip: {report.longrepr[2]}"
    return report
