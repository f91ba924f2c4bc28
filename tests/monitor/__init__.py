import pytest

pytest.importorskip("av")
pytest.importorskip("apprise")
