"""guards_for on tensors, layers and modules."""

import copy
import functools
import pickle
import weakref

import numpy as np
import pytest
from checking import Object
from deriving import assert_derived, assert_ignores, assert_notices, assert_value

import sotguard as sg


@pytest.fixture(params=["numpy", "torch", "paddle", "jax.numpy"])
def tensor(request):
    """Converts an array to each installed framework's tensor."""
    framework = pytest.importorskip(request.param)
    return framework.to_tensor if request.param == "paddle" else framework.asarray


@pytest.fixture(params=["torch", "paddle"])
def framework(request):
    return pytest.importorskip(request.param)


@pytest.fixture
def ones(tensor):
    return lambda *shape, dtype="float32": tensor(np.ones(shape, dtype))


def test_metadata_is_guarded_and_elements_are_not(ones):
    misses = [ones(3, 2), ones(2, 3, 1), ones(2, 3, dtype="int32"), [[1.0] * 3] * 2]
    assert_value(ones(2, 3), hits=[ones(2, 3) * 2], misses=misses)
    assert len(sg.guards_for({"x": ones(2, 3)})) == 1


@pytest.mark.parametrize("dtype", ["f4", ">i8", "U3", "M8[s]", "i4,f4"])
def test_an_unpickled_array_hits(dtype):
    value = np.zeros((2, 3), dtype)
    assert_value(value, hits=[pickle.loads(pickle.dumps(value, protocol=5))])


def test_strides_and_changes_in_place():
    assert_value(np.ones((2, 3)), misses=[np.ones((3, 2)).T, np.ones((2, 6))[:, ::2]])
    assert_notices(np.ones((2, 3)), lambda array: array.resize((3, 2), refcheck=False))


def test_dynamic_dimensions(ones):
    hits, misses = [ones(5, 3), ones(1, 3)], [ones(2, 4), ones(3)]
    assert_value(ones(2, 3), hits=hits, misses=misses, dynamic={"x": [0]})
    assert_value(ones(2, 3), hits=[ones(2, 7)], misses=[ones(3, 3)], dynamic={"x": [-1]})
    assert_value(ones(2, 3), hits=[ones(5, 7)], misses=[ones(3)], dynamic={"x": True})


def test_dynamic_dimensions_keep_the_layout():
    hits, misses = [np.ones((7, 5)).T], [np.ones((5, 7))]
    assert_value(np.ones((3, 2)).T, hits=hits, misses=misses, dynamic={"x": True})


def test_dynamic_reaches_every_tensor_that_has_the_dimension(ones):
    def batch(length, size=2):
        return {"ids": ones(size, length), "extra": Object(labels=ones(size), scale=ones())}

    assert_value(batch(3), hits=[batch(4)], misses=[batch(3, size=3)], dynamic={"x": [1]})


def test_dynamic_tensors_of_different_shapes_are_still_told_apart(ones):
    same = dict.fromkeys("ab", ones(3))
    assert_derived({"a": ones(2), "b": ones(3)}, misses=[same], dynamic={"a": [0]})


def test_static_elements(tensor):
    def mask(*elements):
        return {"mask": tensor(np.array(elements, "float32"))}

    hits, misses = [mask(0, np.nan)], [mask(1, np.nan), mask(-0.0, np.nan)]
    assert_value(mask(0, np.nan), hits=hits, misses=misses, static=["x"])


def test_a_static_array_changed_in_place_misses():
    assert_notices(np.ones(3), lambda array: array.fill(0), static=["x"])
    assert_ignores(np.ones(3), lambda array: array.fill(0))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_static_tensors_that_need_gradients(dtype):
    torch = pytest.importorskip("torch")

    def make(number):
        return torch.full([2], number, dtype=getattr(torch, dtype), requires_grad=True)

    assert_value(make(1), hits=[make(1)], misses=[make(2), make(1).detach()], static=["x"])


def test_a_static_tensor_without_elements_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match=r"x\[0\].*elements"):
        sg.guards_for({"x": [torch.ones(2, device="meta")]}, static=["x"])


def test_a_subclass_of_ndarray_has_fields():
    class Quantity(np.ndarray):
        pass

    def make(unit):
        value = np.ones(2).view(Quantity)
        value.unit = unit
        return value

    assert_value(make("m"), hits=[make("m")], misses=[make("s"), np.ones(2)])
    masked = np.ma.array([1, 2], mask=[0, 1])
    assert_value(masked, hits=[np.ma.array([1, 2], mask=[0, 1])], misses=[np.ma.array([1, 2])])


HOLDERS = [
    lambda t: t,
    lambda t: [t, t],
    lambda t: Object(a={"b": (t,)}),
    lambda t: lambda default=t: t,
    lambda t: functools.partial(print, t),
    lambda t: t.sum,
    lambda t: {Object(a=t): 1},
    lambda t: slice(t, None),
]


@pytest.mark.parametrize("hold", HOLDERS)
@pytest.mark.parametrize("static", [(), ["x"]])
def test_the_chain_keeps_no_tensor_alive(ones, hold, static):
    value = ones(2)
    alive = weakref.ref(value)
    tree = sg.GuardTree([sg.guards_for({"x": hold(value)}, static=static)])
    del value
    assert alive() is None
    assert tree.lookup({"x": None}) is None


def test_tensors_as_keys(framework):
    key, other = framework.ones([2]), framework.ones([2])
    assert_value({key: 1}, hits=[{key: 1}], misses=[{other: 1}, {key: 2}])
    chain, alive = sg.guards_for({"x": {key: 1}}), weakref.ref(key)
    del key
    assert chain
    assert alive() is None


def test_the_frameworks_own_small_values(framework):
    assert_value(framework.float32, misses=[framework.int32])
    assert_value({framework.float32: 1}, misses=[{framework.int32: 1}, {framework.float32: 2}])
    shape, same, other = (framework.ones([n]).shape for n in (2, 2, 3))
    assert_value(shape, hits=[same], misses=[other])


def make_net(framework):
    nn = framework.nn
    return nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Dropout(0.5), nn.Linear(4, 2))


def freeze(parameter):
    parameter.requires_grad = False


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.eval(),
        lambda net: net[2].eval(),
        lambda net: net[0].register_forward_pre_hook(print),
        lambda net: net[3].register_forward_hook(print),
        lambda net: setattr(net[2], "p", 0.1),
        lambda net: setattr(net[0], "bias", None),
        lambda net: setattr(net[0], "bias", net[1].bias),
        lambda net: net[0].register_buffer("extra", net[0].bias * 1),
        lambda net: setattr(net, "head", type(net)()),
        lambda net: freeze(net[0].weight),
    ],
)
def test_a_changed_module_misses(framework, change):
    assert_notices(make_net(framework), change)


def test_a_removed_hook_hits_again(framework):
    assert_ignores(make_net(framework), lambda net: net.register_forward_pre_hook(print).remove())


def test_a_global_torch_hook_misses():
    torch = pytest.importorskip("torch")
    register, handles = torch.nn.modules.module.register_module_forward_hook, []
    try:
        assert_notices(make_net(torch), lambda _: handles.append(register(print)))
    finally:
        for handle in handles:
            handle.remove()


def test_an_equal_module_hits(framework):
    net = make_net(framework)
    assert_value(net, hits=[make_net(framework), copy.deepcopy(net)])


def test_dynamic_does_not_free_the_training_flag(framework):
    assert_notices(make_net(framework), lambda net: net.eval(), dynamic={"x": True})


@pytest.mark.parametrize("kind", ["hooked", "recurrent", "attention"])
def test_running_a_module_is_no_change(framework, kind):
    nn = framework.nn
    if kind == "hooked":
        net = make_net(framework)
        net[0].register_forward_pre_hook(lambda layer, inputs: None)
    else:
        net = nn.LSTM(4, 4) if kind == "recurrent" else nn.TransformerEncoderLayer(4, 2, 8)

    def train(net):
        for _ in range(2):
            output = net(framework.ones([2, 3, 4]))
            (output[0] if kind == "recurrent" else output).sum().backward()

    assert_ignores(net, train)


def test_a_lazy_torch_module_misses_once_it_has_parameters():
    torch = pytest.importorskip("torch")
    assert_notices(torch.nn.LazyLinear(2), lambda layer: layer(torch.ones(3)))
