"""The manual's examples run, it agrees with the product, and its links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from pydantic import BaseModel

from docs import generate
from tests.support.captures import REPOSITORY
from tests.support.collector import served  # noqa: F401
from tests.support.command import tracegrade
from tests.test_public_surface import RECORDED, VIEWS, command_flags
from tracegrade_scorers.config.loading import load_config
from tracegrade_scorers.suite.loading import suite_of

PAGES = {
    str(path.relative_to(REPOSITORY)): path.read_text("utf-8")
    for pattern in ("*.md", "docs/**/*.md", "examples/*.md")
    for path in sorted(REPOSITORY.glob(pattern))
}
SOURCES = {".py", ".js", ".html", ".toml", ".yaml", ".yml"}


def blocks(language):
    return [
        pytest.param(code, id=f"{page}-{number}")
        for page, text in PAGES.items()
        for number, code in enumerate(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL), 1)
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code, served, tmp_path):  # noqa: F811
    (tmp_path / "example.py").write_text(code, "utf-8")
    environment = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": served.url}
    result = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("code", blocks("toml"))
def test_config_examples_load(code, tmp_path):
    judge = '\n[judge]\nmodel = "gpt-4o-mini"' if "judge =" in code else ""
    (tmp_path / "tracegrade.toml").write_text(code + judge, "utf-8")
    assert load_config(tmp_path / "tracegrade.toml").model_fields_set


@pytest.mark.parametrize("code", [block for block in blocks("json") if re.match(r'\{\s+"id"', block.values[0])])
def test_case_examples_load(code):
    assert [task.id for task in suite_of([json.loads(code)]).tasks] == [json.loads(code)["id"]]


def test_the_transcript_example_is_read_as_the_page_says():
    [transcript] = [block.values[0] for block in blocks("json") if '"messages"' in block.values[0]]
    record = json.loads(tracegrade("score", "-", "--json", input=transcript).stdout)
    assert (record["llm_calls"], record["path"]) == (2, ["find_order"])


def test_sql_examples_run(served):  # noqa: F811
    queries = [query for text in PAGES.values() for query in re.findall(r'["`](SELECT .*? FROM .*?)["`]', text)]
    assert queries
    for query in queries:
        assert served.http.post("/sql", content=query).status_code == 200, query


def test_the_readmes_first_gate_passes(tmp_path):
    section = PAGES["README.md"].partition("## Block a bad deploy")[2].partition("\n## ")[0]
    commands = [shlex.split(line, comments=True)[1:] for line in section.splitlines() if line.startswith("tracegrade ")]
    results = [tracegrade(*arguments, cwd=tmp_path) for arguments in commands]
    assert [result.returncode for result in results] == [0, 0]
    assert "PASSED" in results[-1].stdout


def test_every_command_and_flag_that_is_shown_exists():
    known = command_flags()
    for page, text in PAGES.items():
        for command, rest in re.findall(r"(?:^|`|\$ )tracegrade ([a-z]+)([^`#\n]*)", text, re.MULTILINE):
            assert command in known, f"{page}: tracegrade {command}"
            flags = re.findall(r"(?<![\w-])--[a-z][\w-]*", rest.partition(" -- ")[0])
            assert set(flags) <= {*known[command], "--help"}, f"{page}: tracegrade {command}{rest}"


def test_every_flag_is_in_the_manual():
    manual = "\n".join(PAGES.values())
    flags = {(command, flag) for command, flags in command_flags().items() for flag in flags if flag.startswith("--")}
    assert {(command, flag) for command, flag in flags if not re.search(rf"{flag}(?![\w-])", manual)} == set()


def test_the_generated_pages_are_current():
    for path, text in generate.pages().items():
        assert path.read_text("utf-8") == text, "run: make docs"


def test_a_config_key_without_a_description_is_refused():
    class HalfDescribed(BaseModel):
        known: int = 1
        """It has a description."""
        forgotten: int = 2

    with pytest.raises(ValueError, match="docstring below forgotten"):
        generate.key_descriptions(HalfDescribed)


def public(pattern):
    found = re.findall(pattern, RECORDED.read_text("utf-8"), re.MULTILINE)
    assert found
    return found


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        pytest.param(["http-api"], public(r"^((?:GET|POST) /[^\s:]*)"), id="routes"),
        pytest.param(["environment", "commands"], public(r"^variable (TRACEGRADE_\w+)"), id="variables"),
        pytest.param(["python-api"], public(r"^(?:def|class) tracegrade\w*\.(\w+)[(:]"), id="python"),
        pytest.param(["sql"], [*VIEWS, *" ".join(public(r"^view (?!otel_|skipped_)\w+: (.*)")).split()], id="sql"),
    ],
)
def test_the_reference_names_all_that_is_public(pages, names):
    text = "\n".join(PAGES[f"docs/reference/{page}.md"] for page in pages)
    assert [name for name in names if not re.search(rf"[`@.]{re.escape(name)}[`(]", text)] == []


def test_the_index_lists_every_page():
    listed = {f"docs/{target}" for target in re.findall(r"\]\(([^)#]+)\)", PAGES["docs/README.md"])}
    assert {page for page in PAGES if page.startswith("docs/")} - listed == {"docs/README.md"}


def test_pages_that_other_files_name_exist():
    folders = ("collector", "deploy", "examples", "instrumentation", "scorers")
    files = [path for folder in folders for path in (REPOSITORY / folder).rglob("*") if path.suffix in SOURCES]
    texts = [*PAGES.values(), *(path.read_text("utf-8") for path in files)]
    named = {page for text in texts for page in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named and named <= PAGES.keys()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (REPOSITORY / page).parent / target if target else REPOSITORY / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}, target
