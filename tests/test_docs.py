"""Every example in the docstrings, the README and the manual runs."""

import ast
import doctest
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

import make_api
import meanmap

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PACKAGE_DIRECTORY = Path(meanmap.__file__).parent
SOURCE_FILES = {
    ".".join(("meanmap", *path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts)): path
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    if ">>>" in path.read_text()
}
#: A command, its output, and its exit status if the page shows it with `echo $?`.
CONSOLE_EXAMPLE = re.compile(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)(?:\$ echo \$\?\n(\d+)\n)?", re.M)


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("module_name", SOURCE_FILES)
def test_docstring_examples(module_name):
    # doctest's finder silently omits classes whose __module__ is their public module.
    source, runner = (
        SOURCE_FILES[module_name].read_text(),
        doctest.DocTestRunner(optionflags=DOCTEST_FLAGS),
    )
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            text, namespace = ast.get_docstring(node) or "", {"meanmap": meanmap, "np": np}
            runner.run(doctest.DocTestParser().get_doctest(text, namespace, module_name, None, 0))
    assert (runner.failures, runner.tries) == (0, len(re.findall(r"^ *>>> ", source, re.M)))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if p.name != "api.md"], ids=lambda p: p.name)
def test_manual_examples(page):
    """`python` blocks must run, and `pycon` and `console` blocks must print the output shown.

    A `console` command must exit with status 0, unless `$ echo $?` follows it and shows another.
    """
    namespace = {"__name__": "page"}
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.M | re.S):
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, namespace, page.name, None, 0)
            assert (
                doctest.DocTestRunner(optionflags=DOCTEST_FLAGS).run(test, clear_globs=False).failed
                == 0
            )
            namespace = test.globs
        elif language == "console":
            for command, expected_output, expected_status in CONSOLE_EXAMPLE.findall(text):
                check_console_example(command, expected_output, int(expected_status or 0))


def check_console_example(command, expected_output, expected_status):
    script = f'meanmap() {{ "{sys.executable}" -m meanmap "$@"; }}; {command}'
    process = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    output = process.stdout
    assert doctest.OutputChecker().check_output(expected_output, output, DOCTEST_FLAGS), output
    assert process.returncode == expected_status, command


def test_api_reference_matches_docstrings():
    generated = "\n\n".join(make_api.render_page()) + "\n"
    assert (ROOT / "docs/api.md").read_text() == generated, "run make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
