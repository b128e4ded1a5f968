"""Plants bugs in the passes, one at a time, to see that random programs find each.

From `tests/`: `python -m random_programs.planted [name ...]`.
"""

import inspect
import sys
import tempfile
import warnings
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from unittest import mock

from opweave.runtime.cache import disk_cache
from random_programs.campaign import Campaign

# For each: its module, the function or class that it is in, the right text, the wrong text, and the scale to search.
BUGS = {
    "unmasked-tail": ("cpu.widen", "_Widener", "value(past_end.result) < 0", "value(past_end.result) < 1", "small"),
    "merged-loops": ("merge_loops", "_merge", "if all(steps_as_one", "if any(steps_as_one", "small"),
    "unsafe-reuse": ("reuse_buffers", "_safe_pairs", " and is_safe(output, source)", "", "small"),
    "lost-remainder": ("split_reductions", "_fold_blocks", "]], block)", "]] - block + 1, block)", "large"),
    "lost-block": ("cpu.tile_products", "_ProductWriter", "self.index(done) == 0", "self.index(done) >= 0", "products"),
    "no-decay": ("cpu.tile_attention", "_AttentionWriter", "exp(before - shift)", "exp(shift - shift)", "products"),
    # It changes no value, so only a guard page shows it.
    "unmasked-load": ("cpu.widen", "_Widener", "Access) and self.active", "StoreOp) and self.active", "small"),
}


@contextmanager
def planted(name):
    module, owner, right, wrong, _ = BUGS[name]
    module = import_module(f"opweave.passes.{module}")
    source = inspect.getsource(getattr(module, owner))
    assert right in source, f"{owner} has changed, and the bug {name} must follow it"
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(module, owner))
        patches.enter_context(mock.patch.multiple(disk_cache, read=lambda _: None, write=lambda *_: None))
        exec("from __future__ import annotations\n" + source.replace(right, wrong), vars(module))
        yield


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    missed = []
    for name in sys.argv[1:] or BUGS:
        print(f"## {name}")
        with tempfile.TemporaryDirectory() as folder, planted(name):
            if not Campaign(Path(folder, "log"), scales=[BUGS[name][-1]], shrinks=len(sys.argv) > 1).run(
                range(1000), 1
            ):
                missed.append(name)
    sys.exit(f"not found: {', '.join(missed)}" if missed else 0)
