import numpy as np
import pytest
from frame_kinds import FRAME_KINDS
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=FRAME_KINDS)
def frame_kind(request):
    return request.param


@pytest.fixture(params=["numpy", "paddle", "torch"])
def make_tensor(request):
    """`make_tensor(shape, dtype)` gives ones, in each installed framework."""
    framework = pytest.importorskip(request.param)
    convert = framework.to_tensor if request.param == "paddle" else framework.asarray
    return lambda shape, dtype="float32": convert(np.ones(shape, dtype))


class PlainLayer:
    def __init__(self):
        self.training = True

    def train(self):
        self.training = True

    def eval(self):
        self.training = False


@pytest.fixture(params=["plain", "paddle", "torch"])
def make_layer(request):
    """`make_layer()` gives a new layer in training mode, in each installed framework."""
    if request.param == "plain":
        return PlainLayer
    framework = pytest.importorskip(request.param)
    return lambda: framework.nn.Linear(2, 2)
