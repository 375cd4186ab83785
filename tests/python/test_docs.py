"""Every example of the README and the manual runs, and every link leads somewhere."""

import os
import re
import sys
import types
from pathlib import Path

import pytest

import gpus  # noqa: F401  It stands the emulator in for a GPU.
from built import ROOT, run
from checkpoint_files import write_llama
from manual import PAGES, Reader, tokens_of
from test_cli_expr import ASSEMBLY

each_page = pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", ROOT / "build", "--prefix", folder)
    return folder


@pytest.fixture
def reader(prefix, tmp_path, monkeypatch):
    """One who has set up C++ as docs/cpp.md says, and has the two files that pages take for granted."""
    write_llama(tmp_path / "model")
    (tmp_path / "gemm.s").write_text(ASSEMBLY)
    monkeypatch.chdir(tmp_path)
    for name, value in {
        "PATH": os.pathsep.join([str(ROOT / "build"), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": ROOT / "build/python",
        "CMAKE_PREFIX_PATH": prefix,
        "CPATH": prefix / "nybble/include",
        "LIBRARY_PATH": prefix / "nybble",
        "LD_LIBRARY_PATH": prefix / "nybble",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setitem(sys.modules, "example", types.ModuleType("example"))
    return Reader(sys.modules["example"])


@each_page
def test_the_examples(page, reader):
    reader.follow(page)


@pytest.mark.parametrize(
    "text",
    [
        "```\nls\n```",
        "    an indented block",
        "```text\nmake test\n```",
        "```cpp\nint main() {}\n```",
        "```yaml\n# unused.yaml\nkey: 1\n```",
        "```sh\necho 'key: 2' > a.yaml\n```\n```yaml\n# a.yaml\nkey: 1\n```",
        "```python\nassert False\n```",
        "```pycon\n>>> 1 + 1\n3\n```",
        "```sh\nfalse | cat\n```",
        "```sh\nmake nothing\n```",
        "```console\n$ echo 1\n2\n```",
        "# `limit`\n```python error\ndef f(): return 1 +\n# unexpected end\n```",
    ],
)
def test_a_block_that_is_wrong_or_not_run_fails(text, reader):
    Path("page.md").write_text(text + "\n")
    with pytest.raises(AssertionError):
        reader.follow(Path("page.md"))


def inline_tokens_of(page):
    return [child for token in tokens_of(page) for child in token.children or []]


def links_of(page):
    targets = (token.attrGet("href") or token.attrGet("src") for token in inline_tokens_of(page))
    return [target for target in targets if target and "://" not in target]


def anchors_of(page):
    """As GitHub makes them."""
    tokens = tokens_of(page)
    headings = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_and_paths_lead_somewhere(page):
    for link in links_of(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), link
    for token in inline_tokens_of(page):
        is_path = re.fullmatch(
            r"(bench|cmake|examples|include|python|src|stdlib|tests|tools)/[a-z\d_/.*]*", token.content
        )
        if token.type == "code_inline" and is_path:
            assert list(ROOT.glob(token.content)), token.content


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert {f"docs/{page.name}" for page in others} <= set(links_of(readme))
