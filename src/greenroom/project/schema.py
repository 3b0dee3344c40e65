"""The JSON Schema of an eval file, from which editors complete and check it."""

from typing import Any

import msgspec

from greenroom.project.evals import CheckClasses
from greenroom.project.sources import DataFile
from greenroom.spec.eval import Case, Eval


def eval_schema(classes: CheckClasses) -> dict[str, Any]:
    _, shapes = msgspec.json.schema_components(
        [Eval, Case, DataFile, *classes.values()], ref_template="#/$defs/{name}"
    )

    def ref(name: str) -> dict[str, str]:
        return {"$ref": f"#/$defs/{name}"}

    def options(cls: type[Any]) -> dict[str, Any]:
        brief = [{"not": {"type": "object"}}] if cls.shorthand else [{"type": "null"}]
        return {
            "description": str(cls.__doc__).split("\n")[0],
            "anyOf": [ref(cls.__name__), *brief],
        }

    shapes["Check"] = {
        "anyOf": [
            {"enum": list(classes)},
            {
                "type": "object",
                "properties": {kind: options(cls) for kind, cls in classes.items()},
                "additionalProperties": False,
                "minProperties": 1,
                "maxProperties": 1,
            },
        ]
    }
    eval, case = shapes.pop("Eval"), shapes["Case"]["properties"]
    shapes["DataFile"]["properties"] |= {
        key: {"description": f"The column or path that gives each case its `{key}`."}
        for key in case
    }
    case["customer"]["anyOf"].append({"type": "string"})
    case["id"]["type"] = ["string", "number"]
    case["checks"]["items"] = eval["properties"]["checks"]["items"] = ref("Check")
    eval["properties"]["cases"]["items"] = {"anyOf": [ref("Case"), ref("DataFile")]}
    eval["properties"]["defaults"] |= ref("Case")
    eval["properties"]["$schema"] = {"type": "string"}
    eval["required"] = ["cases"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **eval, "$defs": shapes}
