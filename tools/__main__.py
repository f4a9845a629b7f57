from pathlib import Path

from . import reference, stubs

for stale in Path("tfgrad_torch").rglob("*.pyi"):
    stale.unlink()
for name, text in (stubs.files() | reference.files()).items():
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text(text, encoding="utf-8")
