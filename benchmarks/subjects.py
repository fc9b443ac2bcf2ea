"""The values that get guarded. Every call makes new objects, down to the floats and strings."""

from collections.abc import Callable
from dataclasses import dataclass, fields, make_dataclass
from typing import Any

import numpy as np

Values = dict[str, Any]

GUARDS_PER_BLOCK = 11
FAN_OUT = 4


@dataclass
class Config:
    eps: float
    training: bool


@dataclass
class Block:
    children: list["Block"]
    kernel: tuple[int, int]
    name: str
    width: int
    training: bool
    eps: float


SlottedBlock = make_dataclass("SlottedBlock", [field.name for field in fields(Block)], slots=True)


def new(scalar: Any) -> Any:
    """An equal object at another address, where CPython allows one. A literal would be shared."""
    return "".join(scalar) if isinstance(scalar, str) else type(scalar)(repr(scalar))


def five_scalars(entry: int = 0) -> Values:
    return {"mode": new("train"), "config": Config(new(1e-5), True), "size": new(2048 + entry)}


def options(mapping: Callable[[Any], Any] = dict, keys: tuple[Any, ...] = ()) -> Values:
    """Dicts three deep: 118 guards."""
    keys = keys or ("encoder", "decoder", "loss", "optimizer", "rate", "mode", "enabled")

    def section() -> Any:
        leaves = [new(4096), 3, None, new("mean"), new(0.1), new("fused"), True]
        return mapping(zip(keys, leaves, strict=True))

    def group() -> Any:
        return mapping((key, section()) for key in keys[:3])

    return {"options": mapping((key, group()) for key in keys[:4])}


def arrays(count: int) -> Values:
    dtypes = (np.float32, np.int64, np.float64, np.bool_)
    return {"arrays": [np.zeros((2 + index, 8), dtypes[index % 4]) for index in range(count)]}


def object_tree(guards: int, make_block: Callable[..., Any] = Block) -> Values:
    """A model-like tree with about that many guards."""
    blocks: list[Any] = []
    for index in range(round(guards / GUARDS_PER_BLOCK)):
        kernel = (3, 1 + index % 5)
        blocks.append(make_block([], kernel, f"block{index}", 2048 + index, True, new(1e-5)))
        if index:
            blocks[(index - 1) // FAN_OUT].children.append(blocks[-1])
    return {"model": blocks[0]}


def block_with_dict(*parts: Any) -> Block:
    block = Block(*parts)
    vars(block)
    return block


def call(first: int = 0, rows: int = 0, last: int = 0) -> Values:
    """Arguments of a small compiled function, with three places in which entries can differ."""
    return {
        "step": new(2000 + first),
        "x": np.zeros((2 + rows, 4), np.float32),
        **five_scalars(last),
    }


def attention_inputs() -> Values:
    shapes = {"query": (4, 16, 8), "key": (4, 32, 8), "mask": (64, 32)}
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()} | {"heads": 2}


def paddle_encoder() -> Values:
    from paddle import nn

    return {"model": nn.Sequential(*(nn.TransformerEncoderLayer(8, 2, 16) for _ in range(4)))}


def torch_encoder() -> Values:
    from torch import nn

    return {"model": nn.Sequential(*(nn.TransformerEncoderLayer(8, 2, 16) for _ in range(4)))}
