"""What every installed unidle must be able to do, for a user who is not root."""

import json

from trees import NOBODY

from plans import SMALL_PARAMETERS
from support import ledger, near

DEBIAN_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


def hours_ahead(tree, zone, **env):
    """Of a summer's day in that zone."""
    tree.write("/tmp/jobs", "JobID|Start|End|AllocTRES\n1|2026-07-01T00:00:00|2026-07-02T00:00:00Z|gres/gpu=1\n")
    return ledger(json.loads(tree(f"unidle audit jobs --json --timezone {zone}", user=NOBODY, **env)))["allocated"] - 24


def fetch(tree, hub, name="127.0.0.1", **env):
    """The number of parameters in the hub's model, or else the error."""
    endpoint = f"https://{name}:{hub.server_port}"
    result = tree.attempt("unidle plan org/model --gpu H100 --gpus 1 --json", user=NOBODY, HF_ENDPOINT=endpoint, **env)
    return result.stderr if result.returncode else json.loads(result.stdout)["parameters"]


def check_uses(tree, hub, authorities=DEBIAN_AUTHORITIES):
    assert "46,080 GPU-hours" in tree("unidle demo", user=NOBODY)
    assert "<svg" in (tree / "tmp/unidle-demo/report.html").read_text()
    assert "46,080 GPU-hours" in tree("unidle audit unidle-demo --from 2026-06-01 --to 2026-07-01", user=NOBODY)
    assert hours_ahead(tree, "Europe/Oslo") == near(2)
    assert "certificate" in fetch(tree, hub)
    tree.write(authorities, hub.authority)
    assert fetch(tree, hub) == SMALL_PARAMETERS
