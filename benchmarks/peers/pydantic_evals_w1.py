import json
from dataclasses import dataclass
from pathlib import Path

from common import OUT, TUNED, done, rows, subject
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, EqualsExpected, Evaluator
from pydantic_evals.reporting import EvaluationReportAdapter


@dataclass
class JsonEquals(Evaluator):
    def evaluate(self, ctx):
        return json.loads(ctx.output) == json.loads(ctx.expected_output)


async def task(text):
    return subject(text)


cases = [Case(name=r["id"], inputs=r["input"], expected_output=r["expected"]) for r in rows()]
dataset = Dataset(
    name="w1", cases=cases, evaluators=[EqualsExpected(), Contains("CASE"), JsonEquals()]
)
report = dataset.evaluate_sync(task, progress=False, max_concurrency=10 if TUNED else None)
Path(OUT, "report.json").write_bytes(EvaluationReportAdapter.dump_json(report))
assert all(len(c.assertions) == 3 for c in report.cases)
done(len(report.cases), sum(all(a.value for a in c.assertions.values()) for c in report.cases))
