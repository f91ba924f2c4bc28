import pytest


@pytest.fixture(scope="module")
def one_thread():
    """The tests' networks are too small to share out."""
    torch = pytest.importorskip("torch")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
