import pytest


@pytest.fixture(scope="package", params=["short", "long"], autouse=True)
def length(request):
    """Long files are read by pyarrow and printed by a kernel, so every file is also taken for one."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "long":
            patch.setattr("fishtrack.formats.table._LONG_FILE", 0)
            patch.setattr("fishtrack.formats.cells._MANY_ROWS", 1)
        yield
