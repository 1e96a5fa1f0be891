"""Input past each stated limit is refused, under caps on memory and CPU time. test_serve_guards.py has the server's."""

import resource
import shutil
import subprocess

import pytest

from oversized import CASES, cap
from support import UNIDLE, node

pytestmark = pytest.mark.heavy  # AddressSanitizer reserves more than the cap.


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.limit)
def test_a_refusal_names_the_file_and_the_limit(case, tmp_path):
    words = [UNIDLE, *case.write(tmp_path)]
    result = subprocess.run(words, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True, timeout=300)
    shutil.rmtree(tmp_path)
    assert case.is_met_by(result.returncode, result.stderr), (result.returncode, result.stderr)


@pytest.mark.parametrize("mebibytes", range(200, 1000, 100))
def test_a_record_is_not_called_bad_for_want_of_memory(tmp_path, mebibytes):
    (tmp_path / "a").write_text('{"jobs": [{"job_id": 1, "name": "' + "x" * 33_000_000 + '"}, {"job_id": 2}]}')
    (tmp_path / "b").write_text(node())

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20, mebibytes << 20))

    ours, free = (
        subprocess.run([UNIDLE, "audit", "a", "b"], cwd=tmp_path, preexec_fn=how, capture_output=True, text=True)
        for how in (limit, None)
    )
    shutil.rmtree(tmp_path)
    assert (ours.returncode, ours.stderr) in [(1, "unidle: out of memory\n"), (free.returncode, free.stderr)]
