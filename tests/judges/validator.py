"""Microsoft's Open XML SDK validator."""

import json
import subprocess

from judges.presence import need


def assert_valid(path):
    """The file follows the Open XML schemas. No error is excused."""
    done = subprocess.run([need("validator"), path], capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode in (0, 1), f"The validator could not run: {done.stderr}"
    report = json.loads(done.stdout)
    assert report["ok"], f"{path} is not valid Open XML:\n{json.dumps(report['errors'][:5], indent=1)}"
