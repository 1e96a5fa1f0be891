"""The manual's links lead somewhere, and its commands have the flags that it shows."""

import re

from examples import BLOCK, PAGES, help_of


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


def test_every_block_says_what_it_holds():
    """tests/live/test_examples.py runs those of `sh`, so a command under another name would escape it."""
    for page in PAGES:
        assert {kind for kind, _ in BLOCK.findall(page.read_text())} <= {"sh", "text", "yaml", "json", "python"}, page
        assert not re.search(r"^ +```", page.read_text(), re.MULTILINE), page


def test_every_flag_in_the_manuals_sentences_and_tables_exists():
    shown = {}
    for page in PAGES:
        for command, rest in re.findall(r"`(?:\w+ )?unidle ([a-z]+) ([^`]*?)(?: -- [^`]*)?`", page.read_text()):
            shown.setdefault(command, set()).update(re.findall(r"(?<!\S)--[a-z0-9-]+", rest))
    assert len(shown) > 5
    for command, flags in shown.items():
        assert flags - set(re.findall(r"^  (?:-h,)?(--[a-z0-9-]+)", help_of(command), re.M)) == set(), command
