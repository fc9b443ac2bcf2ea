"""The models that the Paddle adapter is tested and timed on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.vision.models import mobilenet_v2, resnet18

CLASSES = 10
VOCABULARY = 50
WIDTH = 16
HEADS = 2
LONGEST = 16


class Recurrent(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.lstm = nn.LSTM(WIDTH, WIDTH, num_layers=2)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, tokens: Any) -> Any:
        states, _ = self.lstm(self.embedding(tokens))
        return self.head(states[:, -1])


class Decoder(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        block = nn.TransformerDecoderLayer(WIDTH, HEADS, 2 * WIDTH, dropout=0.0)
        self.decoder = nn.TransformerDecoder(block, 2)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Any, memory: Any) -> Any:
        length = tokens.shape[1]
        future = paddle.triu(paddle.full([length, length], -1e4), diagonal=1)
        return self.head(self.decoder(self.embedding(tokens), memory, tgt_mask=future))


class Attention(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.heads = HEADS
        self.scale = (WIDTH // HEADS) ** -0.5
        self.project_in = nn.Linear(WIDTH, 3 * WIDTH)
        self.project_out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Any, future: Any) -> Any:
        batch, length, width = x.shape
        parts = self.project_in(x).reshape([batch, length, 3, self.heads, width // self.heads])
        query, key, value = paddle.unbind(parts.transpose([2, 0, 3, 1, 4]))
        weights = F.softmax(paddle.matmul(query, key, transpose_y=True) * self.scale + future)
        mixed = paddle.matmul(weights, value).transpose([0, 2, 1, 3])
        return self.project_out(mixed.reshape([batch, length, width]))


class Block(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH)
        self.attention = Attention()
        self.norm2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Any, future: Any) -> Any:
        x = x + self.attention(self.norm1(x), future)
        return x + self.mlp(self.norm2(x))


class GPT(nn.Layer):
    def __init__(self, depth: int = 8) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = self.create_parameter([LONGEST, WIDTH])
        self.blocks = nn.LayerList(Block() for _ in range(depth))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Any) -> Any:
        length = tokens.shape[1]
        future = paddle.triu(paddle.full([length, length], -1e4), diagonal=1)
        x = self.embedding(tokens) + self.positions[:length]
        for block in self.blocks:
            x = block(x, future)
        return self.head(self.norm(x))


def _mobilenet() -> Any:
    model = mobilenet_v2(scale=0.25, num_classes=CLASSES)
    # Eager and compiled dropout draw different masks, so their outputs could not be compared.
    model.classifier[0].p = 0.0
    return model


def _images(step: int) -> tuple[Any, ...]:
    return (paddle.randn([4, 3, 32, 32]),)


def _tokens(step: int) -> tuple[Any, ...]:
    return (paddle.randint(0, VOCABULARY, [2, 8]),)


def _growing_tokens_and_memory(step: int) -> tuple[Any, ...]:
    return paddle.randint(0, VOCABULARY, [2, 3 + step % 8]), paddle.randn([2, 5, WIDTH])


@dataclass(frozen=True)
class Model:
    build: Callable[[], Any]
    inputs: Callable[[int], tuple[Any, ...]]
    """Fresh random arguments for the call with this number."""


MODELS = {
    "resnet18": Model(lambda: resnet18(num_classes=CLASSES), _images),
    "mobilenet_v2": Model(_mobilenet, _images),
    "LSTM": Model(Recurrent, _tokens),
    "transformer decoder": Model(Decoder, _growing_tokens_and_memory),
    "GPT": Model(GPT, _tokens),
}


def eager_and_compiled(name: str) -> tuple[Any, Any]:
    """Two copies of a model with the same weights, the second under SOT."""
    paddle.seed(0)
    eager, compiled = MODELS[name].build(), MODELS[name].build()
    compiled.set_state_dict(eager.state_dict())
    return eager, paddle.jit.to_static(compiled, full_graph=False)
