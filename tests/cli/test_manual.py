"""The manual's links lead somewhere, and its commands have the flags that it shows."""

import re

from support import ROOT, Cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_every_flag_that_is_shown_exists(tmp_path):
    shown = {}
    for page in PAGES:
        lines = "".join(text for kind, text in BLOCK.findall(page.read_text()) if kind == "sh").replace("\\\n", "")
        for command, rest in re.findall(r"\bunidle ([a-z]+)\b(.*?)(?= -- | #|\||&&|$)", lines, re.M):
            shown.setdefault(command, set()).update(re.findall(r" (--[a-z0-9-]+)", rest))
    assert len(shown) > 12
    for command, flags in shown.items():
        offered = set(re.findall(r"^  (--[a-z0-9-]+)", Cli(tmp_path, command).text("--help"), re.M))
        assert flags - offered == set(), command
