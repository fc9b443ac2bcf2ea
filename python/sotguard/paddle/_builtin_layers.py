"""Guards on the inside of Paddle's own layers.

SOT compiles such a layer whole, sublayers included, but guards only the outermost object.
"""

import dis
import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache
from numbers import Number
from types import BuiltinFunctionType, CodeType, FunctionType, NoneType
from typing import Any

from .._core import (
    AliasGuardNode,
    AttributeExprNode,
    ConstantExprNode,
    ExprNodeBase,
    ExternVarExprNode,
    GuardNode,
    GuardNodeBase,
    IdMatchGuard,
    ItemExprNode,
    LayerMatchGuard,
    ValueMatchGuard,
)
from ._guard_classes import value_or_identity_guard
from ._host import infer_meta, nn, paddle, variables
from ._layers import same_keys, sublayer_path
from ._patches import Patches
from ._trace import Variable, path_of, require

patches = Patches()

_PLAIN = (NoneType, Number, str, FunctionType, BuiltinFunctionType)
# `training` is part of a layer's own guard, and `name` only labels operations.
_NOT_SETTINGS = frozenset({"training", "name"})


@patches.before(variables.PaddleLayerVariable, "call_function")
def _call_builtin_layer(variable: Variable, /, *args: Any, **kwargs: Any) -> None:
    require(_same_inside, variable)


@patches.around(infer_meta.LayerInferMetaCache, "key_fn")
def _output_shapes_key(
    original: Callable[..., object], cache: object, layer: Any, /, *args: Any, **kwargs: Any
) -> object:
    """Paddle remembers a layer's output shapes, which a setting or a new sublayer can change."""
    inside = [(type(part), repr(_settings(part))) for part in layer.sublayers(include_self=True)]
    return original(cache, layer, *args, **kwargs), *inside


def _same_inside(variable: Variable) -> Iterator[GuardNodeBase]:
    pending = [(variable.value, path_of(variable))]
    seen = {id(variable.value)}
    while pending:
        layer, path = pending.pop()
        yield same_keys(layer, path, "_forward_pre_hooks")
        yield same_keys(layer, path, "_forward_post_hooks")
        for name, value in _settings(layer).items():
            yield GuardNode(value_or_identity_guard(value), [AttributeExprNode(path, name)])
        yield from _same_tensors(layer, path)
        if layer._sub_layers:
            yield same_keys(layer, path, "_sub_layers")
        for name, sublayer in layer._sub_layers.items():
            if sublayer is None:
                continue
            inner_path = sublayer_path(path, name)
            yield GuardNode(LayerMatchGuard(sublayer), [inner_path])
            if id(sublayer) not in seen:
                seen.add(id(sublayer))
                pending.append((sublayer, inner_path))


def _same_tensors(layer: Any, path: ExprNodeBase) -> Iterator[GuardNodeBase]:
    for table in ("_parameters", "_buffers"):
        for name, tensor in getattr(layer, table).items():
            tensor_path = ItemExprNode(AttributeExprNode(path, table), ConstantExprNode(name))
            if table == "_buffers":
                # Weakly, because `forward` may never read it, and then nothing else keeps it.
                yield GuardNode(IdMatchGuard(tensor), [tensor_path])
            else:
                # The compiled program keeps a parameter alive anyway, and a weak guard is slower.
                compiled = ExternVarExprNode(f"the compiled {name}", tensor)
                yield AliasGuardNode([compiled, tensor_path])
            # Paddle honours a later freeze. Under `no_grad` it compiles no gradients at all.
            if tensor is not None and tensor.stop_gradient and paddle.is_grad_enabled():
                flag = AttributeExprNode(tensor_path, "stop_gradient")
                yield GuardNode(ValueMatchGuard(True), [flag])


def _settings(layer: object) -> dict[str, object]:
    """The plain values on the layer that its `forward` reads."""
    cls: Any = type(layer)
    # A convolution's are private geometry, and would be a quarter of a CNN's guards.
    if cls.__module__ == nn.Conv2D.__module__:
        return {}
    names = _names_only_read(cls)
    # A list on a user's sublayer may be a log that `forward` appends to.
    sequences = (tuple, list) if cls.__module__.startswith("paddle.") else (tuple,)
    return {
        name: value
        for name, value in vars(layer).items()
        if name in names
        and (
            isinstance(value, _PLAIN)
            or (isinstance(value, sequences) and all(isinstance(item, _PLAIN) for item in value))
        )
    }


@lru_cache(maxsize=256)
def _names_only_read(cls: type) -> frozenset[str]:
    """The names that `forward`, or a method that it reaches, mentions and never assigns."""
    bases = [base for base in cls.__mro__ if base not in nn.Layer.__mro__]
    mentioned, assigned = {"forward"}, set()
    pending = _code_named("forward", bases)
    while pending:
        code = pending.pop()
        pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        for name in set(code.co_names) - mentioned:
            mentioned.add(name)
            pending += _code_named(name, bases)
        assigned |= {op.argval for op in dis.get_instructions(code) if op.opname == "STORE_ATTR"}
    return frozenset(mentioned - assigned - _NOT_SETTINGS)


def _code_named(name: str, bases: list[type]) -> list[CodeType]:
    members = [vars(base)[name] for base in bases if name in vars(base)]
    functions = [member.fget if isinstance(member, property) else member for member in members]
    unwrapped = [inspect.unwrap(f) for f in functions if callable(f)]
    return [f.__code__ for f in unwrapped if inspect.isfunction(f)]
