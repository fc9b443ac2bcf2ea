"""A property or method that only returns an attribute is read in place, and any other is called."""

import gc
import weakref
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest
from checking import Object, equals, local, warm_lookup

import sotguard as sg


def tile_class():
    class Tile:
        def __init__(self):
            self._rows, self._columns = 3, 4
            self.grid = Object(rows=3)

        @property
        def rows(self):
            """A docstring makes no difference."""
            return self._rows

        nested = property(lambda self: self.grid.rows)
        indirect = property(lambda self: self.rows)

    return Tile


def tree_on(name):
    return sg.GuardTree([[equals(local("x", name), 3)]])


def columns(self):
    return self._columns


@pytest.mark.parametrize("name", ["rows", "nested", "indirect"])
def test_it_is_not_called(name):
    tree, frame, calls = tree_on(name), {"x": tile_class()()}, []
    assert warm_lookup(tree, frame) == 0
    previous = sg.set_eval_frame(calls.append)
    try:
        answer = tree.lookup(frame)
    finally:
        sg.set_eval_frame(previous)
    assert (answer, calls) == (0, [])


@pytest.mark.parametrize(
    "change",
    [
        lambda tile: setattr(tile, "_rows", 4),
        lambda tile: delattr(tile, "_rows"),
        lambda tile: setattr(type(tile), "rows", property(columns)),
        lambda tile: setattr(type(tile), "_rows", property(columns)),
        lambda tile: type(tile).rows.__init__(columns),
        lambda tile: type(tile).rows.__init__(),
        lambda tile: setattr(type(tile).rows.fget, "__code__", columns.__code__),
    ],
)
@pytest.mark.parametrize("name", ["rows", "indirect"])
def test_a_change_is_noticed(name, change):
    tree, frame = tree_on(name), {"x": tile_class()()}
    assert warm_lookup(tree, frame) == 0
    change(frame["x"])
    assert tree.lookup(frame) is None


def test_other_code_at_the_same_address():
    tile = tile_class()()
    getter, tree = type(tile).rows.fget, tree_on("rows")
    original = getter.__code__
    for _ in range(20):
        getter.__code__ = original.replace()
        assert warm_lookup(tree, {"x": tile}) == 0
        getter.__code__ = original
        getter.__code__ = original.replace(co_names=("_columns",))
        assert tree.lookup({"x": tile}) is None


@pytest.mark.parametrize(
    ("getter", "hits"),
    [
        (lambda self: self.rows, False),
        (lambda self: self.missing, True),
        (lambda self, *, needed: self.three, False),
        (lambda self, needed: self.three, False),
        (lambda *selves: selves.two, True),
        (lambda self: self.three.real.real.real.real.real, True),
        (lambda self: self.three.conjugate(), True),
        (lambda self: (yield self.three), False),
    ],
)
def test_unusual_getters(getter, hits):
    members = {"rows": property(getter), "two": 2, "three": 3, "__getattr__": lambda self, name: 3}
    assert (warm_lookup(tree_on("rows"), {"x": type("C", (), members)()}) == 0) is hits


def test_a_subclass_of_property_is_called():
    class Doubling(property):
        def __get__(self, instance, owner=None):
            return 2 * super().__get__(instance, owner)

    owner = type("C", (), {"rows": Doubling(lambda self: self.three), "three": 3})()
    assert warm_lookup(tree_on("rows"), {"x": owner}) is None


@pytest.mark.parametrize("template", ["{}.label() == 'a'", "str({}) == 'a'"])
def test_methods(template):
    class Tile:
        def label(self):
            try:
                return self.name
            except AttributeError:
                return "a"

        __str__ = label

    source = sg.StringifiedExpression("frame.f_locals['x']", [], {})
    guard, tile = sg.make_guard([sg.StringifiedExpression(template, [source], {})]), Tile()
    for name in ["a", "b", "a", None, "a", 1]:
        vars(tile).update(name=name) if name else vars(tile).clear()
        assert {guard({"x": tile}) for _ in range(50)} == {name in ["a", None]}
    tile.name = "a"
    assert all(guard({"x": tile}) for _ in range(50))
    Tile.label = Tile.__str__ = lambda self: "b"
    assert not guard({"x": tile})


def test_paths_whose_text_is_cached_or_not():
    tree = sg.GuardTree(sg.guards_for({"x": PurePosixPath(name)}) for name in "ab")
    for turn in range(200):
        path = PurePosixPath("abc"[turn % 3])
        assert warm_lookup(tree, {"x": path}) == [0, 1, None][turn % 3]


def test_the_getter_is_not_kept_alive():
    tile, tree = tile_class()(), tree_on("rows")
    getter = type(tile).rows.fget
    getter.__code__ = getter.__code__.replace()
    code = weakref.ref(getter.__code__)
    assert warm_lookup(tree, {"x": tile}) == 0
    del tile, getter
    gc.collect()
    assert code() is None


@pytest.mark.parametrize("kind", ["namespace", "instance", "property"])
def test_a_proxy_that_is_used_many_times_is_still_read_each_time(kind):
    class Delegating(Object):
        f_locals = property(lambda self: self.stored)

    cls = {"namespace": SimpleNamespace, "instance": Object, "property": Delegating}[kind]
    name = "stored" if kind == "property" else "f_locals"
    tree, proxy = sg.GuardTree([[equals(local("x"), 3)]]), cls(**{name: {"x": 3}})
    for value in [3, 4, 3]:
        setattr(proxy, name, {"x": value})
        assert {tree.lookup(proxy) == 0 for _ in range(600)} == {value == 3}
        assert tree.lookup(cls(**{"first": {"x": 3}, name: {"x": 5}})) is None
    delattr(proxy, name)
    with pytest.raises(TypeError, match="frame"):
        tree.lookup(proxy)
