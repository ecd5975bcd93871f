"""Imports point down the layout, and no part of it uses another's private names."""

import ast
from collections import defaultdict
from pathlib import Path

import sktexton

ROOT = Path(__file__).parents[1]
LAYERS = [
    ["__main__"],
    ["cli"],
    ["web"],
    ["reports", "processes"],
    ["index"],
    ["plotting", "datasets", "pipelines"],
    ["tables"],
    ["metrics"],
    ["duplicates"],
    ["matching"],
    ["retrieval"],
    ["descriptors"],
    ["_kernels"],
    ["_cache"],
    ["images"],
    ["_progress", "_threads", "_validation"],
]


def nodes():
    """Yield the path of each module below the package, with each node of its source."""
    for file in [*(ROOT / "sktexton").rglob("*.py"), *(ROOT / "examples").rglob("*.py")]:
        parts = file.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            yield parts[parts[0] == "sktexton" :], node


def imports():
    """Yield each part, and the dotted name of what it imports from another."""
    for parts, node in nodes():
        if isinstance(node, ast.ImportFrom):
            module = (node.module or "").split(".")
            if node.level == len(parts) or (module[0] == "sktexton" and module.pop(0)):
                yield from ((parts[0], [*module, name.name]) for name in node.names)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_imports_point_down():
    depth = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    edges = {(part, name[0]) for part, name in imports() if part != "examples"}
    assert ("cli", "index") in edges
    assert [(a, b) for a, b in edges if depth[a] >= depth[b]] == []


def test_no_part_imports_anothers_private_names():
    assert [pair for pair in imports() if any(map(is_private, pair[1][1:]))] == []


def test_no_part_uses_or_overrides_anothers_private_attributes():
    methods, assigned, used = defaultdict(set), defaultdict(set), defaultdict(set)
    for (part, *_), node in nodes():
        if isinstance(node, ast.ClassDef):
            for member in node.body:
                if isinstance(member, ast.FunctionDef) and is_private(member.name):
                    methods[member.name].add(part)
        elif isinstance(node, ast.Attribute) and is_private(node.attr):
            (assigned if isinstance(node.ctx, ast.Store) else used)[node.attr].add(part)
    assert "_rank" in methods
    owners = {name: methods[name] | assigned[name] for name in used}
    assert {name for name, parts in owners.items() if parts and used[name] - parts} == set()
    assert {name for name, parts in methods.items() if len(parts) > 1} == set()


def test_the_index_names_no_descriptor_class():
    classes = {
        name
        for name in dir(sktexton)
        if isinstance(cls := getattr(sktexton, name), type)
        and issubclass(cls, sktexton.ImageTransformer)
    } - {"ImageTransformer"}
    used = {
        node.id for parts, node in nodes() if parts[0] == "index" and isinstance(node, ast.Name)
    }
    assert "TextonEmbedding" in classes
    assert "ImageTransformer" in used
    assert classes & used == set()
