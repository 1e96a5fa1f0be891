"""The shell commands that the manual and each --help show."""

import re
import subprocess

from support import ROOT, UNIDLE

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def commands_in(script):
    """Each on one line, without its comment."""
    joined = re.sub(r"\s*\\\n\s*", " ", script).replace("|\n", "|")
    lines = (" ".join(re.sub(r"(^|\s)# .*", "", line).split()) for line in joined.splitlines())
    return [line for line in lines if line]


def blocks_of(page, kind):
    return [text for language, text in BLOCK.findall(page.read_text()) if language == kind]


def help_of(*command):
    return subprocess.run([UNIDLE, *command, "--help"], capture_output=True, text=True, check=True).stdout


def shown():
    """Each command, and the first place that shows it."""
    overview = help_of()
    scripts = [(page.name, text) for page in PAGES for text in blocks_of(page, "sh")]
    scripts.append(("--help", overview.split("Start here:\n")[1].split("\n\n")[0]))
    for command in re.findall(r"^  ([a-z]+)  ", overview, re.MULTILINE):
        scripts.append((f"{command} --help", help_of(command).split("Examples:\n")[1]))
    places = {}
    for place, script in scripts:
        for line in commands_in(script):
            places.setdefault(line, place)
    return places
