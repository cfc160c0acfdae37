"""The mark of the tests that need a system on which `--quick` can run."""

import subprocess
import sys

import pytest

_TRIAL = "from caulk.tracer.scratch.fork import in_scratch_copy; in_scratch_copy(bool)"
_refusal = subprocess.run([sys.executable, "-c", _TRIAL], capture_output=True, text=True).stderr
needs_scratch_copy = pytest.mark.skipif("NoScratchCopyError" in _refusal, reason=_refusal[-300:])
