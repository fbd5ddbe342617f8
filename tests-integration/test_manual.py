"""The Python blocks of each page run, top to bottom, as one script."""

import pytest

from programs import ROOT, python, python_blocks

PAGES = [ROOT / "README.md", *ROOT.glob("packages/*/README.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize(
    "page", sorted(filter(python_blocks, PAGES)), ids=lambda page: str(page.relative_to(ROOT))
)
def test_the_examples_of_a_page_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n\n".join(python_blocks(page)), "utf-8")
    python(script, folder=tmp_path)


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - {"docs/index.md"}
    assert [page for page in sorted(pages) if f"({page})" not in readme] == []
