"""Loads visidog's hook, and then the sitecustomize module that this one hides.

Every Python that a proof starts reads this file, so even Python 2 must be able to parse it.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
_this_module = sys.modules.pop("sitecustomize")
_oldest_supported = (3, 7)

try:
    if sys.version_info >= _oldest_supported:
        with open(os.path.join(_folder, "visidog_hook.py"), "rb") as _source:
            # Code that names no file stays out of the project's coverage report.
            _code = compile(_source.read(), "<visidog>", "exec")
        _hook = {"__name__": "visidog_hook", "FOLDER": _folder}
        exec(_code, _hook)  # noqa: S102
finally:
    sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]
    try:
        __import__("sitecustomize")
    except ImportError as _error:
        if "sitecustomize" not in str(_error):
            raise
        sys.modules["sitecustomize"] = _this_module
