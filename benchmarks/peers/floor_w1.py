"""No framework: the least a Python process can spend on W0 and W1."""

import json
from pathlib import Path

from common import OUT, done, rows, subject

cases, passed = rows(), 0
with Path(OUT, "results.jsonl").open("w") as out:
    for r in cases:
        o = subject(r["input"])
        checks = [o == r["expected"], "CASE" in o, json.loads(o) == json.loads(r["expected"])]
        passed += all(checks)
        out.write(json.dumps({**r, "output": o, "checks": checks}) + "\n")
done(len(cases), passed)
