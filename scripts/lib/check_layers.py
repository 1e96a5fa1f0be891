"""Checks that each part of src/ includes only itself and the parts in the layers below it."""

import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "src"
LAYERS = [
    ["base"],
    ["model"],
    ["placement"],
    ["formats", "ledger", "scheduling", "profile", "predict"],
    ["replay"],
    ["advice", "live"],
    ["report", "clients", "store"],
    ["node", "controller", "server"],
    ["cli"],
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def main() -> int:
    faults = []
    for path in sorted([*SOURCE.rglob("*.h"), *SOURCE.rglob("*.cc")]):
        part = path.relative_to(SOURCE).parts[0]
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE):
            if included != part and LEVEL[included] >= LEVEL[part]:
                faults.append(f"{path}: {part} may not include {included}")
    print("\n".join(faults) or "layers: in order")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
