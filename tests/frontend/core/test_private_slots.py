import re
from pathlib import Path

import opweave

PACKAGE = Path(opweave.__file__).parent
SLOT = re.compile(r"""[."']_(node|link|last_read|lease|write_lock)\b""")


def test_only_the_core_touches_the_slots_of_a_tensor():
    sources = {path.relative_to(PACKAGE).as_posix(): path.read_text() for path in PACKAGE.rglob("*.py")}
    touching = {name for name, text in sources.items() if SLOT.search(text)}
    assert "frontend/core/tensor.py" in touching
    assert [name for name in touching if not name.startswith("frontend/core/")] == []
