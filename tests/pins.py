"""Compares the names that the program has with the released ones in tests/contract.

A line there is a subject, such as a command, and then names that it has. A subject may have several lines.
"""

import re
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "contract"


def pinned(file):
    """Each subject's names."""
    subjects = {}
    for line in (FOLDER / file).read_text().splitlines():
        if words := line.partition("#")[0].split():
            subjects.setdefault(words[0], set()).update(words[1:])
    return subjects


def former_names():
    """The manual's table of them: each command, former name and name."""
    manual = (FOLDER.parents[1] / "docs/compatibility.md").read_text()
    rows = re.findall(r"^\| (.*) \| `(--\S+)` \| `(--\S+)` \|$", manual, re.MULTILINE)
    return [(command, *names) for commands, *names in rows for command in re.findall(r"\w+", commands)]


def beyond(these, those):
    """The lines that only the first has."""
    more = {subject: set(names) - set(those.get(subject, ())) for subject, names in sorted(these.items())}
    return [" ".join([subject, *sorted(names)]) for subject, names in more.items() if names or subject not in those]


def assert_pinned(file, found, subjects=""):
    """`found` has the names of each subject. Those of the file that do not match `subjects` are another test's."""
    released = {subject: names for subject, names in pinned(file).items() if re.match(subjects, subject)}
    lines = []
    if gone := beyond(released, found):
        lines += ["These were released, and must keep working. To rename one, keep the old name too:", *gone]
    if new := beyond(found, released):
        lines += [f"These are new. If the names are to last, add these lines to tests/contract/{file}:", *new]
    assert not lines, "\n".join(lines)


def metrics_in(page):
    """Each metric of a Prometheus page, with its type and its labels."""
    found = {name: {kind} for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", page, re.MULTILINE)}
    for name, labels in re.findall(r"^(\w+)\{(.*)\} ", page, re.MULTILINE):
        names = re.findall(r'(\w+=)"(?:[^"\\]|\\.)*"', labels)
        found[name if name in found else name.removesuffix("_bucket")].update(names)
    return found
