from common import done, rows, subject
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


async def task(text):  # async avoids a thread hop a case
    return subject(text)


cases = [Case(name=r["id"], inputs=r["input"], expected_output=r["expected"]) for r in rows()]
report = Dataset(name="w0", cases=cases, evaluators=[EqualsExpected()]).evaluate_sync(
    task, progress=False
)
done(len(report.cases), sum(all(a.value for a in c.assertions.values()) for c in report.cases))
