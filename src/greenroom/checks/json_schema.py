"""Giving a JSON Schema the `type` that its other keywords imply.

JSON Schema ignores `required` on a string and `minimum` on null, so such values would pass.
"""

from typing import Any

_KEYWORDS_BY_TYPE = {
    "object": {
        "properties",
        "required",
        "additionalProperties",
        "patternProperties",
        "unevaluatedProperties",
        "propertyNames",
        "minProperties",
        "maxProperties",
        "dependencies",
        "dependentRequired",
        "dependentSchemas",
    },
    "array": {"items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems"},
    "string": {"pattern", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_TYPE_DECLARATIONS = {"type", "enum", "const"}
_SAME_VALUE_KEYWORDS = ("allOf", "anyOf", "oneOf", "then", "else")
_CHILD_VALUE_KEYWORDS = ("items", "prefixItems", "contains", "additionalProperties")
_SCHEMA_MAPPING_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions")


def add_implied_types(schema: Any, is_type_declared: bool = False) -> Any:
    """Return a copy of `schema`, or of a list of schemas, with each implied `type` added.

    `is_type_declared` says that an enclosing schema already constrains the same value's type.
    """
    if isinstance(schema, list):
        return [add_implied_types(item, is_type_declared) for item in schema]
    if not isinstance(schema, dict):
        return schema
    typed_schema = dict(schema)
    is_type_declared = is_type_declared or not _TYPE_DECLARATIONS.isdisjoint(schema)
    if not is_type_declared:
        types = [name for name, keywords in _KEYWORDS_BY_TYPE.items() if keywords & schema.keys()]
        if types:
            typed_schema["type"] = types[0] if len(types) == 1 else types
            is_type_declared = True
    for keyword, value in schema.items():
        if keyword in _SAME_VALUE_KEYWORDS:
            typed_schema[keyword] = add_implied_types(value, is_type_declared)
        elif keyword in _CHILD_VALUE_KEYWORDS:
            typed_schema[keyword] = add_implied_types(value)
        elif keyword in _SCHEMA_MAPPING_KEYWORDS and isinstance(value, dict):
            typed_schema[keyword] = {name: add_implied_types(item) for name, item in value.items()}
    return typed_schema
