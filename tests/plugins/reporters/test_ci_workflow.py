import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.real
def test_the_documented_workflow_passes_actionlint():
    (workflow,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)

    def lint(text):
        command = [ROOT / ".tools/bin/actionlint", "-"]
        return subprocess.run(command, input=text, text=True, capture_output=True)

    checked = lint(workflow)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert lint(workflow.replace("fetch-depth", "fetch-dept")).returncode == 1
