"""The docs' links, and the example that needs no server. The other examples run beside the tests of their subjects."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
NOT_OURS = {"build", "dist", "out", "runs", "weights", "node_modules"}


def files_ending(*endings):
    for folder, folders, names in os.walk(ROOT):
        folders[:] = [name for name in folders if name not in NOT_OURS and not name.startswith(".")]
        yield from (Path(folder, name) for name in names if name.endswith(endings))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_has_its_file_and_heading():
    found = [(link, page) for page in files_ending(".md") for link in links(page)]
    assert found
    assert [f"{page.name}: {link}" for link, page in found if not leads_somewhere(link, page)] == []


def test_every_page_that_code_or_the_chart_names_exists():
    files = files_ending(".py", ".yaml", ".toml", ".txt", ".proto", ".js", "Makefile")
    found = {name for file in files for name in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())}
    assert found
    assert [name for name in found if not leads_somewhere(name, ROOT / "README.md")] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set((ROOT / "docs").glob("*.md")) - linked == set()


def test_the_example_of_a_world_with_no_server_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/add-a-model.md").read_text(), re.DOTALL)
    check = "assert (first.shape, second.shape) == ((13, 64, 128, 3), (16, 64, 128, 3))"
    subprocess.run([sys.executable, "-c", example + check], cwd=ROOT, check=True)
