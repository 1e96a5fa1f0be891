"""Reads nvidia-smi, and sets our readings against its own."""

from __future__ import annotations

import subprocess


def smi(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    lines = subprocess.run(command, check=True, capture_output=True, text=True, timeout=20).stdout.splitlines()
    return [[cell.strip() for cell in line.split(",")] for line in lines]


def figures(rows: list[list[str]], column: int) -> list[float]:
    """Without those that it could not give, such as [N/A]."""
    return [float(row[column]) for row in rows if row[column][:1].isdigit()]


def agrees(ours: float | None, theirs: float | None, absolute: float, relative: float) -> bool:
    """What one lacks, the other must lack too."""
    if ours is None or theirs is None:
        return ours is theirs
    return abs(ours - theirs) <= absolute + relative * theirs
