import pytest

torch = pytest.importorskip("torch")
pytest.register_assert_rewrite("optim_support")


@pytest.fixture(params=["exchange API", "capsules"])
def each_reader(request, monkeypatch):
    """Runs a test on both ways of reading a tensor. Older versions of torch have only capsules."""
    from opsnn import _native
    from opsnn.optim import _plan

    if request.param == "capsules":
        monkeypatch.setattr(_plan, "_reader", _native.TorchReader(torch, None))
    elif not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this torch has no exchange API")
