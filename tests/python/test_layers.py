"""Imports run one way. CMakeLists.txt says what each folder may use, but the compiler does not check it."""

import ast
import functools
import graphlib
import re

import pytest

from built import ROOT

USES = {
    name: set(others.split())
    for name, others in re.findall(
        r"^nybble_component\((\w+)(.*)\)", (ROOT / "CMakeLists.txt").read_text(), re.M
    )
}
USES |= {"bundled": set(), "embedded": {"runtime"}, "cli": {"aot", "rocroller"}}
USES["aot"].add("embedded")

# The folder that each public header belongs to. The rest are api's.
PUBLIC = {
    "formats": "data_type dtype error export",
    "types": "size solver span type",
    "cuda": "device",
    "checkpoint": "checkpoint checkpoint_tools",
    "serial": "mapping saving",
    "rocroller": "rocroller rocroller_types",
    "futhark": "futhark futhark_manifest",
    "aot": "build",
    "cli": "nybble",
}
SOURCES = [path for top in ("include", "src") for path in (ROOT / top).rglob("*") if path.is_file()]


def name_of(path):
    """As an `#include` spells it."""
    return "/".join(path.relative_to(ROOT).parts[1:])


def includes_of(path):
    return re.findall(r'^#include "(\w+/.*)"', path.read_text(), re.M)


def folder_of(name):
    folder, _, file = name.partition("/")
    if folder != "nybble":
        return folder
    return next((owner for owner, stems in PUBLIC.items() if file.removesuffix(".h") in stems.split()), "api")


@functools.cache
def within_reach(folder):
    return {folder}.union(*map(within_reach, USES[folder] & USES.keys()))


def test_a_folder_includes_only_those_below_it():
    strays = [
        (name_of(path), header)
        for path in SOURCES
        for header in includes_of(path)
        if folder_of(header) not in within_reach(folder_of(name_of(path)))
    ]
    assert not strays


@pytest.mark.parametrize("top", ["include", "python/native"])
def test_what_users_compile_sees_only_public_headers(top):
    headers = {header for path in (ROOT / top).rglob("*.*") for header in includes_of(path)}
    assert {header.partition("/")[0] for header in headers} == {"nybble"}


def test_only_codegen_includes_llvm():
    assert {folder_of(name_of(path)) for path in SOURCES if "#include <llvm" in path.read_text()} == {
        "codegen"
    }


def test_no_header_includes_itself():
    graphlib.TopologicalSorter({name_of(path): includes_of(path) for path in SOURCES}).prepare()


def test_no_python_module_imports_itself_as_it_loads():
    imports = {
        path.stem: [
            node.module or alias.name
            for node in ast.parse(path.read_text()).body
            if isinstance(node, ast.ImportFrom) and node.level
            for alias in node.names
        ]
        for path in (ROOT / "python/nybble").glob("*.py")
    }
    graphlib.TopologicalSorter(imports).prepare()
