import re
from pathlib import Path

import pytest

from trialrun_core import hookspecs
from trialrun_core.loader import kinds

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("kind", kinds.KINDS, ids=lambda kind: kind.name)
def test_the_manual_links_an_example_that_is_run(kind):
    table = (DOCS / "plugins.md").read_text()
    link = re.search(rf"^\| `{kind.name}` \|.*\]\(([^#)]*)", table, re.MULTILINE)[1]
    page = (DOCS / (link or "plugins.md")).read_text()
    if kind is kinds.REPORT:  # tests/engine/reports/test_docs.py runs it.
        assert "define_report(" in page
    else:  # tests/test_docs.py runs these.
        files = re.findall(r"^```python file=.*?^```$", page, re.MULTILINE | re.DOTALL)
        assert any(f"def {kind.hook}(" in one for one in files)


def test_each_kind_has_a_hookspec_and_each_register_hook_a_kind():
    specs = {name for name in hookspecs.__all__ if name.startswith("register_")}
    assert specs == {kind.hook for kind in kinds.KINDS}
