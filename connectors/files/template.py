"""Laying a table's columns out as the JSON object that a config's paths expect."""

import json
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from connectors.files.header import comparable
from connectors.files.options import FileError
from connectors.files.transcode import Template

FieldPath = tuple[str | int, ...]
Wanted = Mapping[FieldPath, int]
"""The paths to fill, each with what it is used as: NUMBER, TIME, TEXT or ANY."""

HOLE = "\0"


def column_name(path: FieldPath) -> str:
    """
    >>> column_name(("fields", "load", 0))
    'fields.load[0]'
    """
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def find_column(names: list[str], path: FieldPath) -> int | None:
    wanted = column_name(path)
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if comparable(name) == comparable(wanted)]
    if len(found) > 1:
        raise FileError(f"columns {found[0] + 1} and {found[1] + 1} are both named {wanted!r}. Rename one of them.")
    return found[0] if found else None


def with_members(wanted: Wanted, names: list[str]) -> Wanted:
    """A path to an object, such as `tags`, stands for the columns `tags.host`, `tags.region` and so on."""
    paths: dict[FieldPath, int] = {}
    for path, kind in wanted.items():
        prefix = f"{column_name(path)}."
        members = [(*path, name.removeprefix(prefix)) for name in names if name.startswith(prefix)]
        paths |= dict.fromkeys(members if members and find_column(names, path) is None else [path], kind)
    return paths | {path: kind for path, kind in wanted.items() if path in paths}


def build_template(columns: Mapping[FieldPath, int], wanted: Wanted) -> Template:
    tree: dict[Any, Any] = {}
    for path in sorted(columns, key=len):
        node = tree
        for part in path[:-1]:
            node = node.setdefault(part, {})
            if not isinstance(node, dict):
                name = column_name(path)
                raise FileError(f"{name!r} lies inside {column_name(node)!r}. Write its path as [{json.dumps(name)}].")
        node[path[-1]] = path
    holes: list[FieldPath] = []
    literals = [literal.encode() for literal in _spell(tree, holes).split(HOLE)]
    return Template(
        np.frombuffer(b"".join(literals), np.uint8),
        np.array([0, *accumulate(map(len, literals))], np.int64),
        np.array([columns[path] for path in holes], np.int64),
        np.array([wanted[path] for path in holes], np.int64),
    )


def _spell(node: dict[Any, Any] | FieldPath | None, holes: list[FieldPath]) -> str:
    if node is None:
        return "null"
    if isinstance(node, tuple):
        holes.append(node)
        return HOLE
    if node and all(isinstance(part, int) for part in node):
        return f"[{','.join(_spell(node.get(index), holes) for index in range(max(node) + 1))}]"
    members = (f"{json.dumps(str(part), ensure_ascii=False)}:{_spell(child, holes)}" for part, child in node.items())
    return f"{{{','.join(members)}}}"
