"""Python imports this at start-up, because `unidle run` puts its folder first on PYTHONPATH.

It installs the hook, and then stands aside for the sitecustomize that it hides. Every Python that the job starts
reads it, so its syntax suits any version.
"""

import os
import sys

if sys.version_info >= (3, 8):  # noqa: UP036
    try:  # noqa: SIM105
        __import__("unidle_hook").install()
    except Exception:
        pass

_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]
_own = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as _error:
    if getattr(_error, "name", "sitecustomize") != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = _own
