"""Input past each stated limit is refused, under caps on memory and CPU time. test_serve_guards.py has the server's."""

import shutil
import subprocess

import pytest

from oversized import CASES, cap
from support import UNIDLE

pytestmark = pytest.mark.heavy  # AddressSanitizer reserves more than the cap.


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.limit)
def test_a_refusal_names_the_file_and_the_limit(case, tmp_path):
    words = [UNIDLE, *case.write(tmp_path)]
    result = subprocess.run(words, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True, timeout=300)
    shutil.rmtree(tmp_path)
    assert case.is_met_by(result.returncode, result.stderr), (result.returncode, result.stderr)
