import pytest

import opweave as ow
from opweave.runtime.plan import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compile_shows_progress_only_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setattr("opweave.runtime.cache.disk_cache.read", lambda key: None)
    x = ow.ones((7, 3, 2)).cumsum(1) if is_terminal else ow.ones((7, 3, 2)).cumsum(0)
    with ow.context(fuse="always"):
        ow.evaluate(x.sin().cos().sum(2) // 3)
    shown = capsys.readouterr().err
    assert ("kernel 1 of" in shown and shown.endswith("\x1b[K")) if is_terminal else not shown
