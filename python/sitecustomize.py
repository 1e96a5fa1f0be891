"""Python imports this at start-up, because `unidle run` and `unidle plan` put its folder first on PYTHONPATH.

It installs the hook or the dry run, and then stands aside for the sitecustomize that it hides. Every Python that the
job starts reads it, so its syntax suits any version.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
if os.path.exists(os.path.join(_folder, "dry-run")):
    try:
        __import__("unidle_dry").install()
    except Exception as _error:
        # Python would only print this, and go on to run the whole job for real.
        sys.stderr.write("unidle: the dry run could not start (it needs Python 3.8 or later): " + repr(_error) + "\n")
        sys.stderr.flush()
        os._exit(1)
elif sys.version_info >= (3, 8):  # noqa: UP036
    try:  # noqa: SIM105
        __import__("unidle_hook").install()
    except Exception:
        pass

sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]
_own = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as _error:
    if getattr(_error, "name", "sitecustomize") != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = _own
