"""Guards on a NumPy array and a model-like object: a hit, a miss, and how long a lookup takes."""

import timeit

import numpy as np

import sotguard as sg


class Layer:
    def __init__(self, width: int) -> None:
        self.weight = np.ones((width, width), np.float32)
        self.activation = "relu"


class Model:
    def __init__(self, depth: int, width: int) -> None:
        self.layers = [Layer(width) for _ in range(depth)]
        self.training = False


def main() -> None:
    model = Model(depth=12, width=64)
    batch = np.ones((8, 64), np.float32)

    # A chain is a list of guards. Write them by hand, or derive them from example values.
    x = sg.LocalVarExprNode("x")
    chain = [
        sg.GuardNode(sg.NumPyDtypeMatchGuard(batch.dtype), [x]),
        sg.GuardNode(sg.ShapeMatchGuard([None, 64]), [x]),
        *sg.guards_for({"model": model}),
    ]
    tree = sg.GuardTree([chain])

    frame = {"model": model, "x": np.zeros((32, 64), np.float32)}
    print("another batch size: entry", tree.lookup(frame))

    model.layers[7].activation = "gelu"
    print("another activation: entry", tree.lookup(frame))
    print(" ", tree.explain(frame))
    model.layers[7].activation = "relu"

    calls = 20_000
    runs = timeit.repeat(
        "lookup(frame)", number=calls, globals={"lookup": tree.lookup, "frame": frame}
    )
    print(f"a hit on {len(chain)} guards takes {min(runs) / calls * 1e9:.0f} ns")


if __name__ == "__main__":
    main()
