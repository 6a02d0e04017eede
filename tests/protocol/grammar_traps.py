"""Schemas that `llama-server` refuses, ignores or labours over, each with a value that fits."""


def holding(schema, **more):
    return {"type": "object", "properties": {"v": schema}, "required": ["v"], **more}


def reference(name):
    return {"$ref": f"#/$defs/{name}"}


def optional(count):
    return {"type": "object", "properties": {f"p{n}": {"type": "boolean"} for n in range(count)}}


def doubling(level):
    inner = {"type": "array", "minItems": 1, "maxItems": 1, "items": reference(level + 1)}
    return {"anyOf": [inner, inner | {"maxItems": 2}]}


def nested(depth):
    return [nested(depth - 1)] if depth else None


BOOLEAN = {"type": "boolean"}
TRAPS = {
    "digits": (holding({"type": "string", "pattern": r"^\d{3}-[\w.]{1,2}$"}), {"v": "123-a."}),
    "groups": (holding({"type": "string", "pattern": "^(ab|c)(?:-x)?[一-龥]$"}), {"v": "c-x京"}),
    "unanchored": (holding({"type": "string", "pattern": ".*", "maxLength": 4}), {"v": "a"}),
    "nullable loop": (holding({"type": "string", "pattern": "^(a*)*|.*$"}), {"v": "aa"}),
    "long string": (holding({"type": "string", "maxLength": 5000}), {"v": "a"}),
    "long array": (holding({"type": "array", "items": BOOLEAN, "maxItems": 5000}), {"v": []}),
    "modest array": (holding({"type": "array", "items": BOOLEAN, "maxItems": 500}), {"v": []}),
    "64 optional": (optional(64), {"p63": True}),
    "1000 optional": (optional(1000), {"p999": True}),
    "3000 optional": (optional(3000), {"p1": True}),
    "root reference": (
        {**reference("a"), "$defs": {"a": holding(reference("b")), "b": {"enum": ["x", 1, None]}}},
        {"v": "x"},
    ),
    "recursion": (holding({"anyOf": [{"$ref": "#"}, {"type": "null"}]}), {"v": {"v": None}}),
    "left recursion": ({"anyOf": [holding(BOOLEAN), {"$ref": "#"}]}, {"v": True}),
    "doubling": (
        {**reference(0), "$defs": {str(n): doubling(n) for n in range(20)} | {"20": {}}},
        nested(20),
    ),
    "dangling": (holding(reference("gone")), {"v": 1}),
    "remote": (holding({"$ref": "other.json"}), {"v": 1}),
    "unknown type": (holding({"type": "thing", "format": 3}), {"v": 1}),
    "anything": (holding({}), {"v": 1}),
    "odd names": (
        {
            "properties": dict.fromkeys(["", "integral part", "城市", "名字", 'a"\\'], BOOLEAN)
            | {"n": {"type": "integer", "minimum": 105, "exclusiveMaximum": 107.5}},
            "required": ["", "integral part", "城市", "名字", 'a"\\', "n"],
        },
        dict.fromkeys(["", "integral part", "城市", "名字", 'a"\\'], True) | {"n": 107},
    ),
    "open odd names": ({"properties": {"城]": BOOLEAN}, "additionalProperties": True}, {"x": 1}),
    "a property called $ref": ({"properties": {"$ref": BOOLEAN}}, {"$ref": True}),
    "a $ref in a constant": (holding({"const": {"$ref": 1}}), {"v": {"$ref": 1}}),
    "unlisted": ({"properties": {"a": BOOLEAN}, "required": ["b"]}, {"b": 1}),
    "least properties": (holding(BOOLEAN, minProperties=2), {"v": True, "w": 1}),
    "all of": ({"allOf": [holding(BOOLEAN), {"required": ["w"]}]}, {"v": True, "w": 1}),
    "one of": (optional(2) | {"oneOf": [{"required": ["p0"]}, {"required": ["p1"]}]}, {"p1": True}),
    "tuple": (holding({"prefixItems": [BOOLEAN, {"const": 2}], "items": False}), {"v": [True, 2]}),
    "negative": (holding({"type": "integer", "maximum": -15}), {"v": -100}),
    "huge": (holding({"type": "integer", "minimum": 10**20}), {"v": 10**21}),
    "date": (holding({"type": "string", "format": "date"}), {"v": "2026-01-02"}),
    "map": ({"type": "object", "additionalProperties": BOOLEAN}, {"城市": True}),
}
