"""`@specialize` guards what the builder reads besides its arguments."""

import importlib
import inspect
import sys
import textwrap
import types
import weakref

import pytest
from specializing import builds, module_from, settle, warm_up

import sotguard as sg
from sotguard._reads import reach
from sotguard._reads.tracer import Tracer

pytestmark = pytest.mark.filterwarnings("error::sotguard.RecompileWarning")

WORLD = """
import ast, collections, contextlib, contextvars, dataclasses, enum, functools, heapq, logging
import os, types
import numpy as np

SCALE, UNRELATED, calls, handle, last = 2, 0, 0, None, 0
OPTIONS = {"mode": "fast", "tiles": [8, 16], "count": 0}
PARAMS = {"w": np.ones(2)}
WEIGHTS = np.ones(2)
KINDS = {"a", "b"}
log, memo, heap = [], {}, []
groups = collections.defaultdict(list)
tally = collections.Counter()
logger = logging.getLogger("sample")

class Settings:
    LIMIT = 4
    def __init__(self):
        self.eps, self.other, self.runs = 0.5, 0, 0
    @property
    def doubled(self):
        return 2 * self.eps
    @property
    def checked(self):
        return 1 / self.other
    def read(self):
        return self.eps * SCALE
    def limit(self):
        return self.LIMIT
    def note(self):
        self.runs += 1
        return self.runs
    def __call__(self):
        return self.eps
    def __getitem__(self, key):
        return self.eps
    @classmethod
    def class_limit(cls):
        return cls.LIMIT

class Evaluator(ast.NodeVisitor):
    def visit_Constant(self, node):
        return node.value * SCALE

class Inheritor(Settings):
    pass

class Limitless(Settings):
    LIMIT = None

@functools.singledispatch
def lower(node):
    return 0
lower.register(str, lambda node: SCALE)

class Emitter:
    def emit(self, op):
        return getattr(self, "write_" + op)()
    def write_h(self):
        return SCALE

class SubEmitter(Emitter):
    pass

@dataclasses.dataclass
class Record:
    size: int = 1
    uses: int = 0

class Mode(enum.Enum):
    FAST = 1
    SLOW = 2

cfg, record, MODE = Settings(), Record(), Mode.FAST
space = types.SimpleNamespace(inner=types.SimpleNamespace(eps=1), other=0)
cycle = [1]
cycle.append(cycle)

def helper(offset=0, *, gain=1):
    return SCALE * gain + offset
def never_called():
    pass
def outer():
    return helper()
def current():
    return cfg
def current_through_a_call():
    return current()
def current_log():
    return log
def eps_of(settings):
    return settings.eps
def append_to(items, item):
    items.append(item)
def remembered(key, _seen={}):
    return _seen.setdefault(key, key)
def closing_over(value):
    return lambda: value

@contextlib.contextmanager
def overriding(**options):
    saved = dict(OPTIONS)
    OPTIONS.update(options)
    yield
    OPTIONS.update(saved)

@contextlib.contextmanager
def scale_context():
    yield SCALE

closure = closing_over(1)
RECORDS, TABLES, LOGS = {"h": Record()}, {"h": {"size": 1, "uses": 0}}, {"h": []}
PASSES, NESTED = [Settings(), Settings()], ([], [])
BACKENDS = {"cpu": cfg}
precision, active = contextvars.ContextVar("precision"), contextvars.ContextVar("active")
active.set(cfg)
tools = types.ModuleType("sample.tools")
tools.h = helper
HANDLERS = {"h": helper}
offset_helper = functools.partial(helper, offset=1)
get_option = OPTIONS.get

@specialize
def inner():
    return lambda: SCALE
"""


def world_with(body, first="pass"):
    """A module whose specialised `f(x="h")` has this body, or answers this expression."""
    if "return" not in body:
        body = f"return constant({body})"
    body = textwrap.indent(inspect.cleandoc(body), "    ")
    return module_from(f"{WORLD}\n@specialize\ndef f(x='h'):\n    {first}\n{body}")


@pytest.mark.parametrize(
    ("body", "change"),
    [
        ("SCALE", "SCALE = 3"),
        ("repr(SCALE)", "SCALE = 2.0"),
        ("OPTIONS['mode']", "OPTIONS['mode'] = 'slow'"),
        ("OPTIONS['mode']", "OPTIONS = {'mode': 'slow'}"),
        ("OPTIONS['tiles'][-1]", "OPTIONS['tiles'].append(32)"),
        ("OPTIONS['tiles'][1:]", "OPTIONS['tiles'].append(32)"),
        ("OPTIONS.get('mode')", "OPTIONS['mode'] = 'slow'"),
        ("OPTIONS.get('new', 0)", "OPTIONS['new'] = 1"),
        ("OPTIONS.get(x)", "OPTIONS['h'] = 1"),
        ("get_option('mode')", "OPTIONS['mode'] = 'slow'"),
        ("'new' in OPTIONS", "OPTIONS['new'] = 1"),
        ("'mode' in OPTIONS", "del OPTIONS['mode']"),
        ("x in KINDS", "KINDS.add('h')"),
        ("list(OPTIONS)", "OPTIONS['mode'] = OPTIONS.pop('mode')"),
        ("log[0] if log else None", "log.append(1)"),
        ("len(cycle)", "cycle.append(0)"),
        ("MODE is Mode.FAST", "MODE = Mode.SLOW"),
        ("cfg.eps", "cfg.eps = 0.25"),
        ("cfg.doubled", "cfg.eps = 0.25"),
        ("cfg.read()", "cfg.eps = 0.25"),
        ("cfg.read()", "SCALE = 3"),
        ("cfg.read()", "cfg.read = lambda: 9"),
        ("cfg.read()", "Settings.read = lambda self: 9"),
        ("cfg()", "cfg.eps = 0.25"),
        ("cfg[x]", "cfg.eps = 0.25"),
        ("getattr(cfg, 'new', 0)", "cfg.new = 1"),
        ("eps_of(cfg)", "cfg.eps = 0.25"),
        ("current().eps", "cfg.eps = 0.25"),
        ("(lambda *args: args[0].eps)(cfg)", "cfg.eps = 0.25"),
        ("types.SimpleNamespace(held=cfg).held.read()", "cfg.eps = 0.25"),
        ("[each.eps for each in (cfg, x and cfg)]", "cfg.eps = 0.25"),
        ("current_through_a_call().read()", "cfg.eps = 0.25"),
        ("eps_of(current())", "cfg.eps = 0.25"),
        ("BACKENDS.get('cpu').eps", "cfg.eps = 0.25"),
        ("vars(cfg)['eps']", "cfg.eps = 1"),
        ("getattr(cfg, 'e' + x[1:] + 'ps')", "cfg.eps = 0.25"),
        ("getattr(cfg, x, 0)", "cfg.h = 1"),
        ("getattr(tools, x)()", "SCALE = 3"),
        ("lower(x)", "SCALE = 3"),
        ("lower(1)", "lower.register(int, lambda node: 1)"),
        ("Inheritor().limit()", "Inheritor.limit = lambda self: 9"),
        ("Inheritor().limit()", "Inheritor.LIMIT = 9"),
        ("Inheritor().doubled", "Inheritor.doubled = 9"),
        ("Inheritor().limit()", "Inheritor.__bases__ = (Limitless,)"),
        ("bool(Settings())", "Settings.__bool__ = lambda self: False"),
        ("hasattr(Settings(), 'limit')", "del Settings.limit"),
        ("entry = Settings().limit\nreturn entry", "Settings.limit = lambda self: 9"),
        ("SubEmitter().emit(x)", "SubEmitter.write_h = lambda self: 9"),
        ("Evaluator().visit(ast.Name('n'))", "Evaluator.visit_Name = lambda self, node: 9"),
        ("Evaluator().visit(ast.Name('n'))", "Evaluator.generic_visit = lambda self, node: 9"),
        ("MODE.name", "MODE = Mode.SLOW"),
        ("Emitter().emit(x)", "SCALE = 3"),
        ("Evaluator().visit(ast.Constant(1))", "SCALE = 3"),
        ("precision.get(32)", "precision.set(16)"),
        ("active.get().eps", "cfg.eps = 0.25"),
        ("eps_of(settings=cfg)", "cfg.eps = 0.25"),
        ("(None or cfg).eps", "cfg.eps = 0.25"),
        ("(cfg if x else space.inner).eps", "cfg.eps = 0.25"),
        ("settings = cfg\nreturn constant(settings.eps)", "cfg.eps = 0.25"),
        ("scale = SCALE\nreturn constant('{scale}'.format(**locals()))", "SCALE = 3"),
        ("space.inner.eps", "space.inner = types.SimpleNamespace(eps=2)"),
        ("repr(record)", "record.size = 2"),
        ("id(cfg)", "old, cfg = cfg, Settings()"),
        ("Settings.LIMIT", "Settings.LIMIT = 5"),
        ("Settings.class_limit()", "Settings.LIMIT = 5"),
        ("Settings().limit()", "Settings.LIMIT = 5"),
        ("Settings().read()", "SCALE = 3"),
        ("WEIGHTS.sum()", "WEIGHTS = np.zeros(2)"),
        ("WEIGHTS.shape", "WEIGHTS.resize(3, refcheck=False)"),
        ("WEIGHTS[0]", "WEIGHTS[0] = 5"),
        ("WEIGHTS[-1]", "WEIGHTS.resize(3, refcheck=False)"),
        ("[w.sum() for w in PARAMS.values()]", "PARAMS['w'] = np.zeros(2)"),
        ("outer()", "SCALE = 3"),
        ("outer()", "helper = lambda: 9"),
        ("helper()", "helper.__defaults__ = (1,)"),
        ("helper()", "helper.__kwdefaults__['gain'] = 2"),
        ("outer()", "outer.__code__ = (lambda: 9).__code__"),
        ("closure()", "closure.__closure__[0].cell_contents = 2"),
        ("HANDLERS[x]()", "SCALE = 3"),
        ("HANDLERS[x]()", "HANDLERS['h'] = lambda: 9"),
        ("offset_helper()", "SCALE = 3"),
        ("offset_helper()", "offset_helper.keywords['offset'] = 2"),
        ("inner()", "SCALE = 3"),
        ("[SCALE for _ in x]", "SCALE = 3"),
        ("sum(SCALE for _ in x)", "SCALE = 3"),
        ("list(map(lambda _: SCALE, x))", "SCALE = 3"),
        ("def local(): return SCALE\nreturn constant(local())", "SCALE = 3"),
        ("class Local: size = SCALE\nreturn constant(Local.size)", "SCALE = 3"),
        ("return lambda x='h', scale=SCALE: scale", "SCALE = 3"),
        ("with scale_context() as scale: return constant(scale)", "SCALE = 3"),
        ("\nmatch OPTIONS:\n case {'mode': mode}: return constant(mode)", "OPTIONS['mode'] = 1"),
        ("try: return constant(LATE)\nexcept NameError: return constant(0)", "LATE = 1"),
        (
            "try: return constant(cfg.checked)\nexcept Exception: return constant(0)",
            "cfg.other = 1",
        ),
        ("len(x)", "len = lambda x: 9"),
        # The builder also writes, but not to what is then changed from outside.
        ("OPTIONS['count'] += 1\nreturn constant(OPTIONS['mode'])", "OPTIONS['mode'] = 1"),
        ("OPTIONS[x] = 1\nreturn constant(OPTIONS.get('mode'))", "OPTIONS['mode'] = 1"),
        ("OPTIONS['last'] = x\nreturn constant(dict(OPTIONS))", "OPTIONS['mode'] = 1"),
        ("OPTIONS['last'] = x\nreturn constant(len(OPTIONS))", "OPTIONS['new'] = 1"),
        ("record.uses += 1\nreturn constant(dataclasses.astuple(record)[0])", "record.size = 2"),
        ("RECORDS[x].uses += 1\nreturn constant(RECORDS[x].size)", "RECORDS['h'].size = 2"),
        ("t = TABLES[x]\nt['uses'] += 1\nreturn constant(t['size'])", "TABLES['h']['size'] = 2"),
        ("for p in PASSES: p.note()\nreturn constant(p.eps)", "PASSES[1].eps = 1"),
        ("cfg.note()\nreturn constant(cfg.eps)", "cfg.eps = 0.25"),
        ("if not x: OPTIONS.clear()\nreturn constant(dict(OPTIONS))", "OPTIONS['mode'] = 1"),
        ("with overriding(count=1): return constant(dict(OPTIONS))", "OPTIONS['mode'] = 1"),
        ("OPTIONS.setdefault('new', 1)", "OPTIONS['new'] = 2"),
        ("global handle\nhandle = handle or 1\nreturn constant(handle)", "handle = 2"),
        (
            "def merged(_):\n\tall = OPTIONS; all = dict(all); all[x] = 1; return all\n"
            "return constant(list(map(merged, x)))",
            "OPTIONS['mode'] = 1",
        ),
    ],
)
@pytest.mark.parametrize("state", ["warm", "cold", "far"])
def test_a_change_to_what_the_builder_reads_is_seen(monkeypatch, state, body, change):
    module = world_with(body, "x or never_called()" if state == "far" else "pass")
    call = settle if state == "far" else warm_up
    if state == "far":
        monkeypatch.setattr(reach, "NEAREST_FUNCTIONS", 1)
    before = module.f() if state == "cold" else call(module.f)
    exec(change, vars(module))
    assert call(module.f) == module.f.__wrapped__()() != before


@pytest.mark.parametrize(
    ("body", "change"),
    [
        ("SCALE", "UNRELATED = 1"),
        ("len(x) * SCALE", "NEW = 1"),
        ("dict(OPTIONS)", "OPTIONS = {**OPTIONS, 'tiles': [8, 16]}"),
        ("OPTIONS['mode']", "OPTIONS['count'] = 1"),
        ("OPTIONS.get('mode')", "OPTIONS['new'] = 1"),
        ("'mode' in OPTIONS", "OPTIONS['mode'] = 'slow'"),
        ("[OPTIONS['mode'] for _ in x]", "OPTIONS['count'] = 1"),
        ("cfg.eps", "cfg.other = 1"),
        ("current().eps", "cfg.other = 1"),
        ("WEIGHTS.shape", "WEIGHTS = np.zeros(2)"),
        ("cfg.eps", "cfg = Settings()"),
        ("eps_of(cfg)", "cfg.other = 1"),
        ("repr(record)", "record = Record()"),
        ("logger.debug('building')", "logger.info('elsewhere')"),
        ("log.append(x)", "log.clear()"),
        ("global calls\ncalls += 1\nreturn constant(0)", "calls = 0"),
        ("return lambda: SCALE", "SCALE = 3"),
        ("def run(): return SCALE\nreturn run", "SCALE = 3"),
        ("return helper", "SCALE = 3"),
    ],
)
def test_other_changes_cause_no_miss(body, change):
    module = world_with(body)
    warm_up(module.f)
    exec(change, vars(module))
    assert not builds(module.f)


@pytest.mark.parametrize(
    "statements",
    [
        "global calls; calls += 1",
        "global calls; calls += 1; name = f'kernel_{calls}'",
        "global calls; calls = calls + 1; print(calls)",
        "global last; previous, last = last, x",
        "global log; log += [x]",
        "global handle; handle = handle or Settings(); handle.eps",
        "global handle\nif handle is None: handle = {}\nhandle[x] = len(handle)",
        "log.append(x)",
        "log.append(len(log) if x else 0)",
        "log[:0] = [x]",
        "items = log; items.append(x)",
        "append_to(log, x)",
        "current_log().append(x)",
        "current().note()",
        "for items in NESTED: items.append(x)",
        "[items.append(x) for items in NESTED]",
        "first, second = NESTED; second.append(x)",
        "types.SimpleNamespace(held=cfg).held.note()",
        "for each in PASSES: each.note()",
        "for each in TABLES.values(): each['uses'] += 1",
        "key = 'h'; RECORDS[key].uses += 1; repr(RECORDS)",
        "key = 'h'; items = LOGS[key]; items.append(x)",
        "list(map(log.append, [x]))",
        "heapq.heappush(heap, x)",
        "if x not in memo: memo[x] = lambda: x",
        "memo.setdefault(x, []).append(x)",
        "remembered(x)",
        "groups[x].append(x)",
        "groups['all'].append(x)",
        "tally[x] += 1",
        "tally['all'] += 1",
        "tally.update([x])",
        "OPTIONS['count'] += 1; dict(OPTIONS)",
        "OPTIONS['tiles'].append(x); dict(OPTIONS)",
        "cfg.note()",
        "setattr(cfg, 'runs', cfg.runs + 1)",
        "Settings.LIMIT += 1; Settings().limit()",
        "record.uses += 1; repr(record)",
        "setattr(Settings, f'kernel_{x}', x); Settings().limit()",
        "Settings.is_ready = True; Settings().limit()",
        "Settings().__reduce_ex__(2)",
    ],
)
def test_the_builders_own_writes_cause_no_misses(statements):
    module = world_with(f"\n{statements}\nreturn constant(x)")
    assert [module.f(x) for x in (1, 2, 3) * 10] == [1, 2, 3] * 10
    assert module.f.cache_info().misses == 3


@pytest.mark.parametrize("statement", ["calls += 1", "log.append(x)", "memo[len(memo)] = x"])
def test_the_entrys_own_writes_cause_no_misses(statement):
    module = world_with(f"""
        def run(x):
            global calls
            {statement}
            return calls + len(log) + len(memo)
        return functools.partial(run)
    """)
    assert [module.f(0) for _ in range(3)] == [1, 2, 3]
    assert module.f.cache_info().misses == 1


def test_a_write_that_cannot_be_traced_is_reported_and_not_cached():
    module = world_with("exec('log.append(0)')\nreturn constant(len(log))")
    with pytest.warns(sg.RecompileWarning, match=r"globals\(\)\['log'\]"):
        assert [module.f(), module.f()] == [1, 2]
    module.log.clear()
    assert module.f() == 1


def test_closure_variables_are_guarded():
    scale, options, calls = 2, {"mode": 1, "other": 0}, 0

    @sg.specialize
    def function(x):
        nonlocal calls
        calls += 1
        answer = [scale * options["mode"] for _ in range(x)]
        return lambda x: answer

    assert warm_up(function, 1) == [2]
    scale = 3
    assert warm_up(function, 1) == [3]
    options["mode"] = 2
    assert warm_up(function, 1) == [6]
    options["other"] = 1
    assert (function(1), calls) == ([6], 3)


def test_a_closure_variable_that_is_bound_later_is_seen():
    @sg.specialize
    def function():
        try:
            answer = late
        except NameError:
            answer = None
        return lambda: answer

    assert warm_up(function) is None
    late = 1
    assert function() == 1


@pytest.mark.parametrize("reader", ["os.environ.get", "os.getenv"])
def test_an_environment_variable_is_guarded(monkeypatch, reader):
    module = world_with(f"{reader}('SAMPLE_FLAGS')")
    assert warm_up(module.f) is None
    monkeypatch.setenv("SAMPLE_OTHER", "1")
    assert not builds(module.f)
    monkeypatch.setenv("SAMPLE_FLAGS", "-O3")
    assert module.f() == "-O3"


@pytest.mark.parametrize(
    ("body", "argument"),
    [("x.read()", "Settings()"), ("x[0].read()", "[Settings()]"), ("x()", "lambda: SCALE")],
)
def test_code_reached_through_an_argument_is_followed(body, argument):
    module = world_with(body)
    argument = compile(argument, "argument", "eval")
    before = warm_up(module.f, eval(argument, vars(module)))
    assert not builds(module.f, eval(argument, vars(module)))
    module.SCALE = 4
    assert module.f(eval(argument, vars(module))) == 2 * before


@pytest.mark.parametrize(("body", "value"), [("x is cfg", "cfg"), ("x is log", "log")])
def test_whether_an_argument_is_a_global_is_guarded(body, value):
    module = world_with(body)
    module.f(type(getattr(module, value))())
    assert warm_up(module.f, getattr(module, value)) is True
    assert module.f(type(getattr(module, value))()) is False


def test_the_code_of_each_kind_of_argument_is_followed():
    module = world_with("x() if callable(x) else x")
    module.f(1)
    assert module.f(module.helper) == 2
    module.SCALE = 3
    assert module.f(module.helper) == 3


def test_entries_share_one_trace_until_something_changes(monkeypatch):
    module, traces, trace = world_with("helper() + x"), [], Tracer.trace
    monkeypatch.setattr(Tracer, "trace", lambda *args: traces.append(trace(*args)))
    assert ([module.f(x) for x in range(3)], len(traces)) == ([2, 3, 4], 1)
    exec("helper = lambda: UNRELATED", vars(module))
    assert ([module.f(x) for x in range(3)], len(traces)) == ([0, 1, 2], 2)
    module.UNRELATED = 5
    assert module.f(0) == 5


def test_an_array_whose_shape_alone_is_read_is_not_referred_to():
    module = world_with("WEIGHTS.shape")
    warm_up(module.f)
    assert weakref.getweakrefcount(module.WEIGHTS) == 0
    reference, module.WEIGHTS = weakref.ref(module.WEIGHTS), None
    assert reference() is None


@pytest.mark.parametrize(("framework", "base"), [("torch", "Module"), ("paddle", "Layer")])
@pytest.mark.parametrize("model", ["x", "MODEL"])
def test_forward_is_followed_though_only_the_framework_calls_it(framework, base, model):
    nn = pytest.importorskip(framework).nn
    module = world_with(f"{model}(1)")
    module.Base, module.Sequential = getattr(nn, base), nn.Sequential
    source = """
        class Block(Base):
            gain = 1
            def forward(self, x):
                return x * SCALE * self.gain if self.training else 0
        MODEL = Sequential(Block())
    """
    exec(inspect.cleandoc(source), vars(module))
    argument = module.MODEL if model == "x" else None
    assert warm_up(module.f, argument) == 2
    module.SCALE = 3
    assert warm_up(module.f, argument) == 3
    module.MODEL[0].gain = 2
    assert warm_up(module.f, argument) == 6
    module.MODEL.eval()
    assert module.f(argument) == 0


def test_a_builder_may_set_the_mode_of_a_global_module():
    module = world_with("MODEL.eval().training")
    module.MODEL = pytest.importorskip("torch").nn.Sequential()
    assert warm_up(module.f) is False


@pytest.mark.parametrize("wraps", ["functools.wraps(builder)", "(lambda wrapper: wrapper)"])
def test_a_builder_is_followed_through_a_decorator_from_elsewhere(wraps):
    source = f"import functools\ndecorate = lambda builder: {wraps}(lambda *args: builder(*args))"
    module = world_with("SCALE")
    function = sg.specialize(module_from(source, "elsewhere").decorate(module.f.__wrapped__))
    assert warm_up(function) == 2
    module.SCALE = 3
    assert function() == 3


def test_only_the_builders_own_package_is_followed():
    source = "SCALE = 1\ndef scale(): return SCALE"
    module = module_from("f = specialize(lambda: constant(near.scale() + far.scale()))", "pkg.jit")
    module.near, module.far = module_from(source, "pkg.tools"), module_from(source, "other")
    assert warm_up(module.f) == 2
    module.far.SCALE = 10
    assert not builds(module.f)
    module.near.SCALE = 10
    assert module.f.explain()[0].path == "vars(pkg.tools)['SCALE']"
    assert module.f() == 20


@pytest.mark.parametrize(
    "statement",
    [
        "from .config import EPS",
        "from . import config; EPS = config.EPS",
        "import lazy_pkg.config; EPS = lazy_pkg.config.EPS",
        "import lazy_pkg.config as config; EPS = config.EPS",
    ],
)
def test_an_import_inside_the_builder_is_followed(statement, tmp_path, monkeypatch):
    package = tmp_path / "lazy_pkg"
    package.mkdir()
    (package / "config.py").write_text("EPS = 1")
    (package / "__init__.py").write_text(
        f"import sotguard\n@sotguard.specialize\ndef f():\n {statement}\n return lambda: EPS"
    )
    monkeypatch.syspath_prepend(tmp_path)
    try:
        function = importlib.import_module("lazy_pkg").f
        assert warm_up(function) == 1
        sys.modules["lazy_pkg.config"].EPS = 2
        assert function() == 2
    finally:
        for name in "lazy_pkg", "lazy_pkg.config":
            sys.modules.pop(name, None)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_lazy_import_is_followed_once_it_is_resolved(monkeypatch):
    module = module_from(
        "lazy import colorsys\nf = specialize(lambda: constant(colorsys.ONE_THIRD))"
    )
    assert warm_up(module.f) == 1 / 3
    monkeypatch.setattr("colorsys.ONE_THIRD", 0.3)
    assert module.f() == 0.3


def test_explanations_name_the_global():
    module = world_with("OPTIONS['mode']")
    module.f()
    module.OPTIONS["mode"] = "slow"
    expected = "entry 0: globals()['OPTIONS']['mode']: expected 'fast', got 'slow'"
    assert str(module.f.explain()) == expected


def test_long_chains_of_helpers_and_of_data_need_no_recursion(monkeypatch):
    helpers = "".join(f"def h{i}(x): return x and h{i + 1}(x)\n" for i in range(2000))
    module = world_with("node = chain\nwhile node.next: node = node.next\nreturn constant(h0(x))")
    exec(f"{helpers}def h2000(x): return SCALE", vars(module))
    module.chain = None
    for _ in range(2000):
        module.chain = types.SimpleNamespace(next=module.chain)
    monkeypatch.setattr(reach, "NEAREST_FUNCTIONS", 3000)
    assert warm_up(module.f, 0) == 0
    module.SCALE = 3
    assert builds(module.f, 0)
