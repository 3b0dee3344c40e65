"""The judge against people: `python benchmarks/judge.py [tuning|held-out] [MODEL] [SET]`.

A row of ../shared/data/judge is held out when the first byte of its id's SHA-256 is odd. Tune on
the other half only. With the embedded model, a half takes about half an hour on two cores.
"""

import json
import subprocess
import sys
import tempfile
import time
from hashlib import sha256
from pathlib import Path

DATA = Path(__file__).parents[2] / "shared" / "data" / "judge"


def main(half="held-out", model="local", *sets):
    for name in sets or ("answer_equivalence", "criterion"):
        lines = (DATA / f"{name}.jsonl").read_text("utf-8").splitlines()
        parity = ["tuning", "held-out"].index(half)
        rows = [r for r in lines if sha256(json.loads(r)["id"].encode()).digest()[0] % 2 == parity]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "rows.jsonl").write_text("\n".join(rows), "utf-8")
            command = [
                sys.executable,
                "-m",
                "greenroom",
                "calibrate",
                "rows.jsonl",
                "--model",
                model,
            ]
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, check=True)
        print(
            f"{name}, {half}: {(time.perf_counter() - started) / len(rows):.1f} s a verdict\n",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
