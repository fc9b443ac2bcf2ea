"""The kinds of tensor that only torch, Paddle or JAX has."""

from types import SimpleNamespace

import numpy as np
import pytest
from warm_guard import WarmGuard, like, unpickled

import sotguard as sg


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def paddle():
    return pytest.importorskip("paddle")


def assert_all_differ(makers):
    for make in makers:
        hits = like(make())
        assert [other for other in makers if hits(other())] == [make]


@pytest.mark.filterwarnings("ignore::UserWarning")
class TestTorch:
    def test_kinds_of_tensor(self, torch):
        def ones(**options):
            return torch.ones(2, 3, dtype=torch.complex64, **options)

        makers = [
            ones,
            lambda: ones(requires_grad=True),
            lambda: ones(device="meta"),
            lambda: ones().conj(),
            lambda: ones()._neg_view(),
            lambda: ones().to_sparse(),
            lambda: ones().to_sparse(1),
            lambda: ones().to_sparse_csr(),
            lambda: torch.nn.Parameter(ones()),
            torch.inference_mode()(ones),
        ]
        assert_all_differ(makers)
        for guard in [sg.ShapeMatchGuard([2, None]), sg.DtypeMatchGuard(torch.complex64)]:
            hits = WarmGuard(guard)
            assert all(hits(make()) for make in makers)

    def test_changed_in_place(self, torch):
        changes = [
            lambda tensor: tensor.requires_grad_(),
            lambda tensor: tensor.add_(torch.ones(1, requires_grad=True)),
            lambda tensor: tensor.t_(),
            lambda tensor: tensor.unsqueeze_(0),
            lambda tensor: tensor.resize_(1, 1, 1, 1, 1, 3, 3),
            lambda tensor: setattr(tensor, "data", tensor.double()),
            lambda tensor: torch.utils.swap_tensors(tensor, torch.ones(3, 4)),
        ]
        for change in changes:
            tensor = torch.ones(3, 3)
            hits = like(tensor)
            assert hits(tensor)
            change(tensor)
            assert not hits(tensor)

    def test_view_follows_its_base_into_autograd(self, torch):
        base = torch.ones(3, 3)
        view = base[:2]
        hits = like(view)
        assert hits(view)
        base.requires_grad_()
        assert hits(view) == (not view.requires_grad)

    def test_unpickled_and_computed(self, torch):
        tensor = torch.ones(2, 3, requires_grad=True)
        hits = like(tensor)
        assert hits(unpickled(tensor))
        assert hits(tensor * 2)

    def test_batched_tensor_is_not_a_plain_one(self, torch):
        hits = like(torch.ones(3))
        answers = []
        torch.vmap(lambda row: answers.append(hits(row)) or row)(torch.ones(2, 3))
        assert answers == [False]

    def test_nested(self, torch):
        def nested(*lengths, **options):
            return torch.nested.nested_tensor([torch.ones(n, 3) for n in lengths], **options)

        assert_all_differ([lambda: nested(1, 2), lambda: nested(2, 1), lambda: torch.ones(2, 2, 3)])
        assert not sg.ShapeMatchGuard([None] * 3).check(nested(1, 2))
        jagged = nested(1, 2, layout=torch.jagged)
        assert sg.ShapeMatchGuard([2, None, 3]).check(jagged)
        assert not sg.ShapeMatchGuard([2, 2, 3]).check(jagged)
        assert like(jagged)(jagged)
        assert not like(jagged)(nested(2, 1, layout=torch.jagged))

    def test_torch_function_may_answer(self, torch):
        class Lying(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                if func == torch.Tensor.shape.__get__:
                    return torch.Size([7])
                return super().__torch_function__(func, types, args, kwargs)

        tensor = torch.ones(2).as_subclass(Lying)
        assert WarmGuard(sg.ShapeMatchGuard([7]))(tensor)
        assert not WarmGuard(sg.ShapeMatchGuard([2]))(tensor)

    def test_uninitialised_parameter(self, torch):
        lazy = torch.nn.UninitializedParameter()
        assert not sg.ShapeMatchGuard([None], 0).check(lazy)
        assert like(lazy)(lazy)
        assert not like(torch.nn.Parameter(torch.ones(0)))(lazy)


def distributed(paddle, *shape):
    dist = pytest.importorskip("paddle.distributed")
    return dist.shard_tensor(paddle.ones(shape), dist.ProcessMesh([0], ["x"]), [dist.Replicate()])


def cleared(paddle):
    tensor = paddle.ones([2, 3])
    tensor._clear_data()
    return tensor


class TestPaddle:
    def test_kinds_of_tensor(self, paddle):
        makers = [
            lambda: paddle.ones([2, 3]),
            lambda: paddle.to_tensor(np.ones((2, 3), "f4"), stop_gradient=False),
            lambda: paddle.nn.Linear(2, 3).weight,
            lambda: paddle.ones([2, 3]).to_sparse_coo(2),
            lambda: paddle.ones([2, 3]).to_sparse_csr(),
            lambda: distributed(paddle, 2, 3),
            lambda: cleared(paddle),
        ]
        assert_all_differ([*makers, lambda: paddle.Tensor.__new__(paddle.Tensor)])
        for guard in [sg.ShapeMatchGuard([2, None]), sg.DtypeMatchGuard(paddle.float32)]:
            hits = WarmGuard(guard)
            assert all(hits(make()) for make in makers)

    def test_changed_in_place(self, paddle):
        changes = [
            lambda tensor: setattr(tensor, "stop_gradient", False),
            lambda tensor: tensor.reshape_([9]),
            lambda tensor: tensor.transpose_([1, 0]),
            lambda tensor: tensor.cast_("float64"),
            lambda tensor: tensor._clear_data(),
            lambda tensor: tensor._clear_dataptr(),
        ]
        for change in changes:
            tensor = paddle.ones([3, 3])
            hits = like(tensor)
            assert hits(tensor)
            change(tensor)
            assert not hits(tensor)

    def test_unallocated(self, paddle):
        hits = WarmGuard(sg.IsNotDenseTensorHoldAllocationMatchGuard())
        tensor = paddle.ones([2])
        assert not hits(tensor)
        tensor._clear_data()
        assert hits(tensor)
        paddle.ones([2])._share_buffer_to(tensor)
        assert not hits(tensor)
        tensor._clear_dataptr()
        assert hits(tensor)

    def test_others_are_not_unallocated(self):
        hits = WarmGuard(sg.IsNotDenseTensorHoldAllocationMatchGuard())
        assert not any(map(hits, [None, [], np.ones(0)]))

    def test_dist_meta(self, paddle):
        def describe(tensor):
            return SimpleNamespace(
                mesh=tensor.process_mesh, dims_mapping=[-1], local_shape=tensor.shape
            )

        exprs = [sg.LocalVarExprNode("x"), sg.ExternVarExprNode("describe", describe)]
        example = distributed(paddle, 2)  # Its mesh dies with it.
        info = describe(example)
        tree = sg.GuardTree([[sg.TensorDistMetaMatchGuardNode(i, exprs)] for i in [info, None]])
        info.dims_mapping[0] = 0
        cases = [(paddle.ones([2]), 1), (distributed(paddle, 2), 0), (distributed(paddle, 3), None)]
        for value, index in [*cases, (np.ones(2), None), (None, None)]:
            assert {tree.lookup({"x": value}) for _ in range(20)} == {index}
        with pytest.raises(TypeError, match="dist_info"):
            sg.TensorDistMetaMatchGuardNode(1, exprs)


class TestJax:
    def test_weak_type(self):
        jnp = pytest.importorskip("jax.numpy")
        assert_all_differ([lambda: jnp.asarray(1.0), lambda: jnp.ones((), jnp.float32)])

    def test_dynamic_and_unpickled(self):
        jnp = pytest.importorskip("jax.numpy")
        hits = like(jnp.ones((2, 3), jnp.bfloat16), [0])
        assert hits(unpickled(jnp.ones((5, 3), jnp.bfloat16)))
        assert not hits(jnp.ones((2, 3), jnp.float16))
