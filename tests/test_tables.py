"""Tables as people save them."""

import csv
import io
import json
from datetime import date

import openpyxl
import pytest
from support import shared

FLOW = """
    from datetime import date
    def price(note: str, code: str, amount: float):
        return {"code": code, "double": amount * 2}
    def row(**cells): return cells
    def typed(n: int, ok: bool, when: date, items: list[int], maybe: int | None, extra=5):
        return [n, ok, when.isoformat(), items, maybe, extra]
    def amount(value: float): return value
    def day(value: date): return value
    def echo(text): return text
"""
ROWS = [
    ["note", "code", "amount", "expected.code", "expected.double"],
    ["Café, £5; “déjà”", "007", "1.5", "007", "3"],
    ["two\nlines", "NA", "1200.25", "NA", "2400.5"],
    ["wrong", "TRUE", "2", "TRUE", "4.5"],
]


def saved(rows=ROWS, separator=",", encoding="utf-8", before="", ending="\r\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows(rows)
    return (before + text.getvalue()).encode(encoding)


def workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


COMMAS = [ROWS[0], *([cell.replace(".", ",") for cell in row] for row in ROWS[1:])]
NUMBERS = [ROWS[0], *([a, b, float(c), d, float(e)] for a, b, c, d, e in ROWS[1:])]
VARIANTS = {
    "bom.csv": saved(encoding="utf-8-sig"),
    "windows.csv": saved(encoding="cp1252"),
    "utf16.csv": saved(separator="\t", encoding="utf-16"),
    "unix.csv": saved(ending="\n"),
    "semicolons.csv": saved(separator=";"),
    "tabs.tsv": saved(separator="\t"),
    "sep.csv": saved(separator=";", before="sep=;\r\n", encoding="utf-8-sig"),
    "title.csv": saved(before="Prices, as of March\r\n\r\n"),
    "padded-title.csv": saved(separator=";", before="Prices;;;;\r\n;;;;\r\n"),
    "blank-rows.csv": saved([[], ROWS[0], [""] * 5, ROWS[1], [], *ROWS[2:], [" "]]),
    "last-column.csv": saved([[*row, ""] for row in ROWS]),
    "decimal-commas.csv": saved(COMMAS, separator=";"),
    "quoted-decimal-commas.csv": saved(COMMAS),
    "capitals.csv": saved([[title.upper() for title in ROWS[0]], *ROWS[1:]]),
    "columns-reversed.csv": saved([row[::-1] for row in ROWS]),
    "book.xlsx": workbook(NUMBERS),
    "title.xlsx": workbook([["Prices"], [], *NUMBERS]),
}


def read(project, name, content, target="flow:row", checks=({"match": "."},), **mapping):
    project.code(FLOW)
    project.write(f"evals/{name}", content)
    return project.results(target=target, checks=list(checks), cases=[{"file": name, **mapping}])


@pytest.mark.parametrize("name", VARIANTS)
def test_one_table_gives_one_result(project, name):
    def outcome(name, content):
        results = read(project, name, content, "flow:price", ["exact_match"])
        return [(r.case, r.inputs, r.output, r.status) for r in results]

    clean = outcome("clean.csv", saved())
    assert [status for *_, status in clean] == ["passed", "passed", "failed"]
    assert clean[0][1] == {"note": "Café, £5; “déjà”", "code": "007", "amount": 1.5}
    assert outcome(name, VARIANTS[name]) == clean


def test_cells_stay_as_typed_through_the_history(project):
    cells = ["007", "NA", "null", "TRUE", "12345678901234567890", " a ", "x" * 200_000, "'=1"]
    read(project, "a.csv", saved([["text"], *([cell] for cell in cells)]), "flow:echo")
    assert [r["output"] for r in project.report("show", "last")["results"]] == cells


def test_cells_take_their_parameters_types(project):
    table = 'n,ok,when,items,maybe,extra\n7.0,Yes,31.01.2027,"[1, 2]",,\n'
    [result] = read(project, "a.csv", table, "flow:typed")
    assert result.output == [7, True, "2027-01-31", [1, 2], None, 5]


def test_a_workbooks_dates_and_booleans(project):
    rows = [["n", "ok", "when", "items", "maybe"], [7, False, date(2027, 2, 1), "[]", 3]]
    assert read(project, "a.xlsx", workbook(rows), "flow:typed")[0].output == [
        7,
        False,
        "2027-02-01",
        [],
        3,
        5,
    ]


@pytest.mark.parametrize(
    ("table", "values"),
    [
        ('value\n"1,234"\n2.5\n', [1234, 2.5]),
        ('value\n"1,234"\n"2,5"\n', [1.234, 2.5]),
        ("value\n1.234\n", [1.234]),
    ],
)
def test_a_column_says_what_its_commas_mean(project, table, values):
    assert [r.output for r in read(project, "a.csv", table, "flow:amount")] == values


@pytest.mark.parametrize(
    ("table", "target", "message"),
    [
        ("a,b\n1,2\n1,2,3\n", "row", "a.csv:3: this row has 3 cells"),
        ('a,b\n"x\ny",2\n1\n', "row", "a.csv:4: this row has 1 cells"),
        ("a,b,A\n1,2,3\n", "row", "a.csv:1: the column 'a' is repeated"),
        ("a,b\n1,2\na,b\n3,4\n", "row", "a.csv:3: the header is repeated"),
        ('a,b\n1,2\n"3,4\n5,6\n', "row", "a.csv:3: a quote is not closed"),
        ("a,,c\n1,2,3\n", "row", "column 2 has data but no name"),
        ("id,a\nx,1\nx,2\n", "row", "a.csv:3: the id 'x' is already used at evals/a.csv:2"),
        ("a,b\n", "row", "holds no cases"),
        ("\n\n", "row", "the table is empty"),
        ('value\n"1,234"\n', "amount", "could be 1234 or 1.234"),
        ("value\nmany\n", "amount", "cannot be read as float"),
        ("value\n01/02/2027\n", "day", "more than one date"),
        ("text,notes\na,b\n", "echo", "takes no 'notes'"),
    ],
)
def test_a_bad_table_names_the_row_and_the_cause(project, table, target, message):
    project.code(FLOW)
    project.write("evals/a.csv", table.encode())
    assert message in project.refusal(
        target=f"flow:{target}", checks=[{"match": "."}], cases=[{"file": "a.csv"}]
    )


def test_a_blank_expectation_is_refused(project):
    project.write("evals/a.csv", "output,expected\na,a\nb,\n")
    assert "a.csv:3: " in project.refusal(checks=["exact_match"], cases=[{"file": "a.csv"}])


def test_mapping_columns(project):
    table = "ID,Tags,Question,Answer,Notes\nq1,a; b,Hi,Hi,skip\n"
    mapping = {"inputs": {"text": "question"}, "expected": "answer"}
    [result] = read(project, "a.csv", table, "flow:echo", ["exact_match"], **mapping)
    assert (result.case, result.inputs, result.status) == ("q1", {"text": "Hi"}, "passed")
    assert project.run(tags=["b"]).summary.total == 1
    cases = [{"file": "a.csv", "inputs": {"text": "questoin"}}]
    assert "Did you mean 'Question'?" in project.refusal(
        target="flow:echo", checks=["contains"], cases=cases
    )


def test_another_encoding_can_be_named(project):
    [result] = read(
        project, "a.csv", "text\nпривет\n".encode("cp1251"), "flow:echo", encoding="cp1251"
    )
    assert result.output == "привет"


def test_ids_survive_an_inserted_row(project):
    before = [r.case for r in read(project, "a.csv", "text\none\ntwo\none\n")]
    after = [r.case for r in read(project, "a.csv", "text\nnew\none\ntwo\none\n")]
    assert after[1:] == before
    assert before[2] == f"{before[0]}-2"


def test_csv_spectrum(project):
    files = [f for f in shared("csv-spectrum/csvs").iterdir() if f.stem != "location_coordinates"]
    assert len(files) == 11
    for file in files:
        expected = json.loads(shared(f"csv-spectrum/json/{file.stem}.json").read_bytes())
        assert [r.output for r in read(project, file.name, file.read_bytes())] == expected, (
            file.name
        )


@pytest.mark.parametrize("node", [None, "classify"])
def test_banking77_gives_the_independent_count(project, node):
    train, test = shared("banking77/train.csv"), shared("banking77/test.csv")
    project.code(f"""
        import collections, csv, math, re

        def words(text): return re.findall(r"[a-z]+", text.lower())

        seen = collections.defaultdict(collections.Counter)
        with open({str(train)!r}, newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                for word in words(row["text"]):
                    seen[word][row["category"]] += 1

        @greenroom.node
        def classify(email: str):
            votes = collections.Counter()
            for counts in (seen.get(word, {{}}) for word in words(email)):
                total = sum(counts.values())
                votes.update({{label: n / total for label, n in counts.items()}})
            return {{"classification": max(votes, key=votes.get, default="none")}}

        def handle(email: str): return classify(email) | {{"reply": "Thanks."}}
    """)
    scope = {}
    exec((project.root / "flow.py").read_text(), scope)
    with test.open(newline="", encoding="utf-8") as file:
        right = [
            scope["classify"](r["text"])["classification"] == r["category"]
            for r in csv.DictReader(file)
        ]
    entry = {
        "file": str(test),
        "inputs": {"email": "text"},
        "expected": {"classification": "category"},
    }
    project.eval(
        target="flow:handle",
        node=node,
        checks=[{"exact_match": {"field": "classification"}}],
        cases=[entry],
    )
    run = project.report("run", status=1)
    assert [result["status"] == "passed" for result in run["results"]] == right
    assert (run["summary"]["total"], run["summary"]["passed"]) == (3080, sum(right))
    assert 1500 < sum(right) < 3080
