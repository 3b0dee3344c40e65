"""An agent whose behavior for each case is written in its source, for tests of gates."""

AGENT_TEMPLATE = """
def main(text):
    if text in {erroring!r}:
        raise TimeoutError
    return "no" if text in {failing!r} else "ok"

def other(text):
    return "no"
"""


def write_agent(project, failing="", erroring=""):
    """Make the agent fail the inputs in `failing`, and raise for those in `erroring`."""
    source = AGENT_TEMPLATE.format(failing=sorted(failing), erroring=sorted(erroring))
    project.write("flow.py", source)


def write_eval(project, cases="abc", name="main", **fields):
    """Write an eval. A letter in `cases` stands for a case with that id and that input."""
    entries = [{"id": c, "inputs": c} if isinstance(c, str) else c for c in cases]
    eval = {"target": "flow:main", "min_pass_rate": 0, "checks": [{"contains": "ok"}]}
    project.write(f"evals/{name}.yaml", eval | {"cases": entries} | fields)
