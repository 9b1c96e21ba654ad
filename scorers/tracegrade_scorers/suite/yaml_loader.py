"""YAML that means what the same JSON would: `no`, `036`, `12:30` and `2026-01-31` stay text."""

import re
from typing import Any

import yaml


class PlainLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        if len(set(keys)) < len(keys):
            twin = next(key for key in keys if keys.count(key) > 1)
            raise yaml.MarkedYAMLError(problem=f"the key {twin!r} is given twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


PlainLoader.yaml_implicit_resolvers = {
    None: [
        (f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"))
        for tag, pattern in (
            ("null", "~|null|Null|NULL|"),
            ("bool", "true|True|TRUE|false|False|FALSE"),
            ("int", r"-?(?:0|[1-9]\d*)"),
            ("float", r"-?(?:0|[1-9]\d*)?\.\d+(?:[eE][-+]?\d+)?|-?[1-9]\d*[eE][-+]?\d+"),
            ("merge", "<<"),
        )
    ]
}
