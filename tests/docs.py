"""The Python examples of the README and the docs. A page's examples share their variables."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def pages_with_examples(*, needing_tensorflow):
    code = {page: "".join(blocks(page, "python")) for page in PAGES}
    return [p for p in PAGES if code[p] and ("import tensorflow" in code[p]) == needing_tensorflow]


def run_examples(page):
    variables = {"__name__": "example"}
    for number, block in enumerate(blocks(page, "python"), start=1):
        exec(compile(block, f"{page.name}, example {number}", "exec"), variables)
