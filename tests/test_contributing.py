"""The examples of CONTRIBUTING.md run. Each section has its own names and its own folder."""

import re

import pytest

from tests.datasets import ROOT, random_dataset

TEXT = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
EXAMPLES = {
    section.partition("\n")[0]: "\n".join(blocks)
    for section in re.split(r"(?m)^## ", TEXT)
    if (blocks := re.findall(r"```python\n(.*?)```", section, re.DOTALL))
}


@pytest.mark.parametrize("heading", EXAMPLES)
def test_a_sections_examples_run(heading, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_dataset(tmp_path / "data" / "coco", {"train": 4, "val": 2})
    exec(EXAMPLES[heading], {"__name__": "contributing"})
