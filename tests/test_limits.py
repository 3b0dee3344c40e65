"""Input past a stated limit is refused, in a process that has little memory and time."""

import gzip
import resource
import zipfile

import openpyxl
import pytest
from serving import serving

from greenroom.web import gate


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def capped(project, *arguments, status=2):
    with project.start(*arguments, preexec_fn=cap) as process:
        said = "".join(process.communicate(timeout=120))
    assert (process.returncode, "Traceback" in said) == (status, False), said[-2000:]
    return said


def sparse(path, megabytes):
    with path.open("wb") as file:
        file.write(b"id,output\n" if path.suffix == ".csv" else b'{"cases": ')
        file.truncate(megabytes * 2**20)


def reading(project, name):
    project.eval(checks=[{"contains": "x"}], cases=[{"file": name}])
    return project.root / "evals" / name


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.jsonl", "main.yaml"])
def test_a_huge_file(project, name):
    sparse(reading(project, name), 3000)
    assert "256 MB" in capped(project, "run", "main")


def test_a_huge_or_endless_log(project):
    sparse(project.root / "a.json", 3000)
    assert "2,048 MB" in capped(project, "import", "traces", "a.json")
    project.write("b.json.gz", gzip.compress(b" " * 2**20) * 2000)
    assert "512 MB" in capped(project, "import", "conversations", "b.json.gz")


def test_a_workbook_that_unpacks_to_too_much(project):
    path = reading(project, "a.xlsx")
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        for _ in range(520):
            member.write(b" " * 2**20)
    assert "unpacks to more than 512 MB" in capped(project, "run")


def test_a_stray_cell_in_the_far_corner_but_not_a_mere_format(project):
    book = openpyxl.Workbook()
    book.active.append(["id", "output"])
    book.active.append(["one", "x"])
    book.active["XFD1048576"].number_format = "0.0"
    book.save(path := reading(project, "a.xlsx"))
    assert "1/1 passed" in capped(project, "run", status=0)
    book.active["XFD1048576"] = "oops"
    book.save(path)
    assert "1,048,576 rows and 16,384 columns" in capped(project, "run")


def test_nesting_and_aliases(project):
    project.eval("cases: " + "[" * 100_000)
    assert "nest" in capped(project, "run")
    doubled = (f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(60))
    project.eval("\n".join(["a0: &a0 x", *doubled]))
    assert "aliases expand" in capped(project, "run")


def test_too_many_plays(project):
    project.eval(checks=[{"contains": "x"}], cases=[{"output": n} for n in range(1001)])
    assert "10,000,000 plays" in capped(project, "run", "--repeat", 10_000)


def test_a_huge_output_costs_its_own_case(project):
    project.code("def answer(size): return 'x' * size")
    cases = [{"inputs": {"size": size}} for size in (70 * 2**20, 1)]
    project.eval(target="flow:answer", checks=[{"contains": "x"}], cases=cases)
    said = capped(project, "run", status=3)
    assert "over 64 MB" in said
    assert "1/2 passed, 1 errored" in said


def test_a_runaway_pattern_is_an_error_and_no_verdict(project):
    slow = "^(a|aa)+$"
    checks = [
        {"match": {"regex": slow, "negate": True}},
        {"match": {"schema": {"type": "string", "pattern": slow}}},
    ]
    project.eval(checks=checks, cases=[{"output": "a" * 80 + "!"}])
    assert capped(project, "run", status=3).count("took over 2 s") >= 2


def test_too_many_requests(project, monkeypatch):
    site = project.write(
        "site/sitecustomize.py", f"import {gate.__name__} as g; g.MOST_A_MINUTE = 3"
    )
    monkeypatch.setenv("PYTHONPATH", str(site.parent), prepend=":")
    with serving(project, "--no-worker") as server:
        statuses = [server.call("who_am_i").status for _ in range(7)]  # a minute may end meanwhile
    assert (statuses[:3], 429 in statuses) == ([200] * 3, True)
