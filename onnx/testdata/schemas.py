"""Print, as JSON, where ONNX's node tests are and every operator's attributes at each opset."""

import json
from pathlib import Path
from typing import Any

import onnx


def default(attribute: onnx.defs.OpSchema.Attribute) -> str | float | None:
    if not attribute.default_value.type:
        return None
    value: Any = onnx.helper.get_attribute_value(attribute.default_value)
    if isinstance(value, bytes):
        return value.decode()
    return value if isinstance(value, int | float) else None


schemas = [
    {
        "op": schema.name,
        "since": schema.since_version,
        "attributes": {
            name: {"type": a.type.name, "required": a.required, "default": default(a)}
            for name, a in schema.attributes.items()
        },
    }
    for schema in onnx.defs.get_all_schemas_with_history()
    if schema.domain == ""
]
print(
    json.dumps(
        {
            "version": onnx.__version__,
            "opset": onnx.defs.onnx_opset_version(),
            "tests": str(Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"),
            "schemas": sorted(schemas, key=lambda s: s["since"]),
        }
    )
)
