"""torch tensors."""

import numpy as np
import pytest

import offband
from same import assert_same
from trips import ALL, travel

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch


@pytest.mark.parametrize("way", ALL)
def test_round_trip(way, through_go):
    names = "bool uint8 int8 int16 int32 int64 uint16 float16 bfloat16 float32 float64 complex64 float8_e4m3fn"
    grid = torch.arange(12.0).reshape(3, 4)
    value = [grid.to(getattr(torch, name)) for name in names.split()]
    value += [grid.T, grid[:, ::2], grid[0, 1], grid[:0], grid.bfloat16().T, (grid * 1j).conj(), grid[0].expand(2, 4)]
    value += [torch.nn.Parameter(grid), torch.nn.Parameter(grid, False), grid.clone().requires_grad_()]
    assert_same(value, travel(value, way, through_go))


def test_no_copy():
    for dtype in torch.float32, torch.bfloat16:
        tensor = torch.ones(9, dtype=dtype)
        assert travel(tensor, "frames").data_ptr() == tensor.data_ptr()


def test_a_read_only_blob_cannot_be_changed_through_a_tensor():
    blob = offband.dumps(torch.zeros(9))
    offband.loads(blob).add_(1)
    assert not offband.loads(blob).any()


@pytest.mark.parametrize("way", ["bytes", "frames"])
def test_tied_weights_stay_tied(way):
    model = torch.nn.Sequential(torch.nn.Linear(100, 100), torch.nn.Linear(100, 100))
    model[1].weight = model[0].weight
    assert len(offband.dumps(model.state_dict())) < 50_000
    state = travel(model.state_dict(), way)
    assert state["0.weight"] is state["1.weight"]
    assert_same(model.state_dict(), state)
    model.load_state_dict(state)


def test_other_byte_orders_are_converted():
    back = offband.loads(offband.dumps(offband.Named("torch.tensor", {"data": np.array([1, 256], ">i4")})))
    assert back.tolist() == [1, 256]


def test_what_has_no_portable_form():
    marked = torch.ones(2)
    marked.note = 1
    for tensor in marked, torch.eye(2).to_sparse(), torch.ones(2, device="meta"), torch.Size([1]):
        pytest.raises(offband.EncodeError, offband.dumps, {"t": tensor}).match(r"at \['t'\]")
