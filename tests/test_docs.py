import re
import tomllib

import fusionkit
from reference import pages
from support import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_the_reference_follows_the_code():
    for page, text in pages().items():
        assert page.read_text("utf-8") == text, "run `python tests/reference.py`"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)


def test_the_systems_page_shows_systems_that_load():
    examples = re.findall(
        r"```toml\n(.*?)```", (ROOT / "docs" / "systems.md").read_text("utf-8"), re.S
    )
    assert len([fusionkit.load_system(tomllib.loads(text)) for text in examples]) > 1
