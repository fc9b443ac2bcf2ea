"""Runs the examples in the docs, follows their links, and looks for every public name."""

import importlib.util
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import sotguard

ROOT = Path(__file__).parents[1]
DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *DOCS]

BLOCK = re.compile(r"^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)
FRAMEWORK_IMPORT = re.compile(r"^ *(?:import|from) (?:sotguard\.)?(paddle|torch)\b", re.MULTILINE)


def name_of(page):
    return str(page.relative_to(ROOT))


def program_in(page):
    """The page's Python blocks, each on its own lines, so that a traceback points into the page."""
    text, program = page.read_text("utf-8"), ""
    for block in BLOCK.finditer(text):
        if block["language"] == "python":
            program += "\n" * (text.count("\n", 0, block.start("code")) - program.count("\n"))
            program += textwrap.dedent(block["code"])
    return program


def prose_in(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors_in(page):
    headings = re.findall(r"^#+ (.+)", prose_in(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (
        not anchor or target.suffix != ".md" or anchor in anchors_in(target)
    )


@pytest.mark.parametrize("page", [page for page in PAGES if program_in(page)], ids=name_of)
def test_examples_run(page, tmp_path):
    program = program_in(page)
    for framework in FRAMEWORK_IMPORT.findall(program):
        if importlib.util.find_spec(framework) is None:
            pytest.skip(f"needs {framework}")
    # A real file, since Paddle reads the source of what it translates.
    script = tmp_path / "example.py"
    script.write_text(program, "utf-8")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_in(page)))
    assert [link for link in links if ":" not in link and not resolves(page, link)] == []


def test_every_public_name_is_documented():
    words = {word for page in DOCS for word in re.findall(r"\w+", prose_in(page))}
    assert [name for name in sotguard.__all__ if name not in words] == []
