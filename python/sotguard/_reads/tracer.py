"""Follows a builder's code over the live objects, to find what it may read and write.

Every path that the code reads is required whole. Following a value into a local variable or a
callee only adds to that: the fields that are read from it there, and the writes made to it.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, cast

import numpy as np

from .._derive import class_attribute, defining_class, is_plain_data
from .._signature import name_of
from .bytecode import (
    COMPUTED_ITEM,
    WRITES,
    Action,
    Arguments,
    Operand,
    Path,
    Root,
    Step,
    Use,
    item_step,
    paths_in,
    uses_in,
)
from .classes import Classes
from .kinds import (
    callable_parts,
    field_names,
    function_behind,
    is_bound_method,
    is_fixed_part,
    is_instances_own,
    is_lookup_method,
    is_mutating_method,
    is_package,
    is_worth_reading,
    stands_for_instance,
    stored_step,
    submodules_field,
)
from .mentions import Mentions
from .places import Place
from .reach import Reach
from .requirements import Requirements
from .roots import Roots
from .scopes import AnyItem, Scope, Start, Variable, key_of, unwrapped
from .writes import (
    MUTATING_METHODS,
    WRITING_METHODS,
    Writes,
    writes_to_first_argument,
)
from .written_names import attributes_read, method_called, written_name

# Past this many steps a value is guarded whole, and not looked into.
_MAX_DEPTH = 32
_STORES = (Action.ASSIGN, Action.UPDATE)
_RETURNED = "<returned>"
_CLASS = Step(True, "__class__")


def _writes_later(scope: Scope, use: Use) -> bool:
    # A variable may hold a copy by the time it is written to, so only a direct write is certain.
    return scope.deferred and scope.owner_of(use.path) is None


class Tracer:
    """One pass over a builder and the code that it reaches. Places in `ignored` are not read."""

    def __init__(
        self, builder: object, start: Start, ignored: Container[Hashable], reach: Reach
    ) -> None:
        self.reach = reach
        self.writes = Writes()
        self.requirements = Requirements(self.writes, ignored)
        self._builder = builder
        self._ignored = ignored
        self._package = start.package
        self._tasks: deque[Callable[[], object]] = deque()
        self._done: set[Hashable] = set()
        self._roots = Roots(builder, start)
        self._classes = Classes(start, self._roots, self.requirements, ignored)
        self._variables: dict[tuple[Scope, str], Variable] = defaultdict(Variable)
        self._names = Mentions(self._tasks.append)
        self._fields_read = Mentions(self._tasks.append)

    def trace(self, start: Start) -> None:
        """Follow the builder, and the functions and classes that its arguments lead to."""
        builder = self._builder
        place = self._roots.named(name_of(builder), builder)
        if start.parameters is not None and isinstance(builder, FunctionType):
            self.requirements.identity(place.attribute("__code__"))
            scope = Scope(builder, builder.__code__, returns_entry=True)
            self._enter(scope)
            for name, cls in start.parameters.items():
                self._bind(self._variables[scope, name], self._roots.of_class(cls))
        else:
            self._call(place, None, Arguments())
        for cls in start.classes:
            self._follow_class(cls)
        for function in start.functions:
            self._enter(Scope(function, function.__code__, deferred=True, is_argument=True))
        while self._tasks:
            self._tasks.popleft()()

    def close(self) -> None:
        """Break the cycles that would keep the traced values alive until a collection."""
        for holder in self._tasks, self._names, self._fields_read, self._roots:
            holder.clear()
        for variable in self._variables.values():
            variable.uses.clear()

    def _later(self, task: Callable[..., object], *args: object) -> None:
        self._tasks.append(functools.partial(task, *args))

    def _is_first(self, *task: Hashable) -> bool:
        is_first = task not in self._done
        self._done.add(task)
        return is_first

    # Scopes and variables

    def _enter(self, scope: Scope) -> None:
        if self._is_first(scope) and self.reach.admits(scope.code):
            self._names.note(scope.code.co_names)
            for use in uses_in(scope.code):
                self._fields_read.note(attributes_read(use))
                self._later(self._start, scope, use)

    def _variable(self, scope: Scope, path: Path) -> Variable | None:
        owner = scope.owner_of(path)
        return self._variables[owner, path.name] if owner else None

    def _start(self, scope: Scope, use: Use) -> None:
        path, function = use.path, scope.function
        assigns_root = use.action in _STORES and not path.steps
        if variable := self._variable(scope, path):
            if not assigns_root:
                variable.uses.append((scope, use))
                for value in variable.values.values():
                    self._later(self._apply, scope, use, value)
        elif path.root is Root.CODE:
            self._apply(
                scope, use, Scope(function, path.name, scope, is_argument=scope.is_argument)
            )
        elif path.root is Root.MODULE:
            self._start_at_import(scope, use)
        elif path.root is Root.GLOBAL:
            namespace = self._roots.of_namespace(function.__globals__)
            if not assigns_root and namespace.item(path.name).absence:
                self._read(namespace.item(path.name), scope.deferred)
                # mypy loses this attribute when it reads its cache.
                namespace = self._roots.of_namespace(cast(Any, function).__builtins__)
            self._apply(scope, use, namespace, Step(False, path.name))
        elif not scope.is_argument:
            self._apply(
                scope, use, self._roots.of_cell(function, path.name), Step(True, "cell_contents")
            )

    def _start_at_import(self, scope: Scope, use: Use) -> None:
        try:
            name = importlib.util.resolve_name(
                use.path.name, scope.function.__globals__.get("__package__")
            )
        except ImportError:
            return
        steps = (Step(False, name), *use.path.steps)
        # The import itself may add the module, or a submodule as an attribute of it.
        place = modules = self._roots.named("sys.modules", sys.modules)
        for step in steps:
            if place.child(step).absence:
                self.writes.record(place, step, accumulates=False)
            place = place.child(step)
            if not isinstance(place.value, ModuleType):
                break
        self._apply(scope, use, modules, steps[0])

    def _bind(self, variable: Variable, value: Place | AnyItem | Scope) -> None:
        if isinstance(value, Place) and (value.absence or value.is_atom or value.is_made_on_demand):
            return
        key = key_of(value)
        if key not in variable.values:
            variable.values[key] = value
            for scope, use in variable.uses:
                self._later(self._apply, scope, use, value)

    def _pass_arguments(
        self, caller: Scope, arguments: Arguments, callee: Scope, skip: int
    ) -> None:
        code = callee.code
        if not self.reach.admits(code):
            return
        self._enter(callee)
        names = code.co_varnames[skip : code.co_argcount]
        passed = [*zip(names, arguments.positional, strict=False), *arguments.keywords.items()]
        for name, operand in passed:
            self._use_operand(caller, operand, Action.BIND, self._variables[callee, name])
        self._pass_result(caller, arguments, callee)

    def _pass_result(self, caller: Scope, arguments: Arguments, callee: Scope) -> None:
        if result := arguments.result and self._variable(caller, arguments.result):
            self._use_operand(callee, (Path(Root.LOCAL, _RETURNED),), Action.BIND, result)

    def _read_result(self, caller: Scope, arguments: Arguments, place: Place) -> None:
        """Account for a call that is known to return what is at `place`."""
        self._read(place, caller.deferred)
        if result := arguments.result and self._variable(caller, arguments.result):
            self._bind(result, place)

    def _use_operand(
        self, scope: Scope, operand: Operand, action: Action, detail: object = None, *steps: Step
    ) -> None:
        for path in paths_in(operand):
            use = Use(action, replace(path, steps=path.steps + steps), detail)
            if self._is_first(scope, use):
                self._later(self._start, scope, use)

    # Uses

    def _apply(self, scope: Scope, use: Use, start: Place | AnyItem | Scope, *first: Step) -> None:
        if isinstance(start, Scope):
            self._apply_to_nested_code(scope, use, start)
            return
        if isinstance(start, AnyItem):
            start, first = start.container, (COMPUTED_ITEM,)
        steps = (*first, *use.path.steps)
        # These uses act on the holder of their last step, which need not exist.
        held = steps[-1] if steps and use.action in (*_STORES, Action.CALL) else None
        place = self._walk(scope, use, start, steps[:-1] if held else steps)
        if place and held and use.action in _STORES:
            accumulates = use.action is Action.UPDATE or held is COMPUTED_ITEM
            self.writes.record(
                place, held, accumulates=accumulates, deferred=_writes_later(scope, use)
            )
            return
        if place and held:
            if self._is_lookup(scope, place, held, use.detail):
                return
            place = self._walk(scope, use, place, (held,))
        if place:
            self._act(scope, use, place)

    def _apply_to_nested_code(self, scope: Scope, use: Use, nested: Scope) -> None:
        if use.action in _STORES or (
            use.action is Action.RETURN and scope.returns_entry and not use.path.steps
        ):
            return
        if use.action is Action.BIND and (variable := self._target(scope, use)):
            self._bind(variable, nested)
        elif use.action is Action.CALL and not use.path.steps:
            callee = replace(nested, deferred=scope.deferred)
            self._pass_arguments(scope, use.detail, callee, skip=0)
        else:
            self._enter(replace(nested, deferred=True))

    def _target(self, scope: Scope, use: Use) -> Variable | None:
        return use.detail if isinstance(use.detail, Variable) else self._variable(scope, use.detail)

    def _walk(self, scope: Scope, use: Use, place: Place, steps: Iterable[Step]) -> Place | None:
        """Take `steps`. Where one cannot be taken, account for the place reached instead."""
        for step in steps:
            is_element = isinstance(place.value, np.ndarray) and not step.is_attribute
            is_leaf = (
                place.is_atom
                or place.depth >= _MAX_DEPTH
                or (place.is_tensor and not is_element)
                or type(place.value).__module__ == "typing"
            )
            # These need no identity, whose weak reference would stop `ndarray.resize`.
            if place.is_tensor and use.action not in WRITES and is_fixed_part(place, step):
                self.requirements.metadata(place)
                if not is_element:
                    return None
            elif is_leaf or step is COMPUTED_ITEM:
                self._stop_at(scope, use, place, step)
                return None
            if stands_for_instance(place) and step == _CLASS:
                continue
            if stands_for_instance(place) and is_instances_own(place.value, step):
                return None
            child = place.child(stored_step(place.value, step))
            if child.is_lazy_import:  # which its first use replaces
                self.writes.record(place, step, accumulates=False)
                self._read(child, scope.deferred)
                return None
            if child.absence:
                # Reading fills in a defaultdict, and any import may add a submodule to a package.
                if isinstance(place.value, defaultdict) or is_package(place.value):
                    self.writes.record(place, step, accumulates=False)
                if not stands_for_instance(place) and use.action not in WRITES:
                    self._read(child, scope.deferred)
                return None
            place = child
        return place

    def _stop_at(self, scope: Scope, use: Use, place: Place, step: Step) -> None:
        deferred = _writes_later(scope, use)
        makes_items = isinstance(place.value, defaultdict)
        # After `table[key].count += 1` the field is left out by name, and the rest stays guarded.
        by_name = step is COMPUTED_ITEM and written_name(use) and not (deferred or makes_items)
        if use.action in WRITES:
            if not by_name:
                self.writes.record(place, accumulates=True, deferred=deferred)
            return
        self._read(place, scope.deferred)
        if step is not COMPUTED_ITEM:
            return
        if use.action is Action.BIND and (variable := self._target(scope, use)):
            self._bind(variable, AnyItem(place))
        if type(place.value) in self._package:
            self._call(place.attribute("__getitem__"), scope, Arguments())
        may_mutate = method_called(use) in MUTATING_METHODS and not by_name
        if may_mutate or makes_items:
            # In plain data, a method with such a name can only be a container's.
            is_sure = may_mutate and is_plain_data(place.value)
            self.writes.record(place, accumulates=is_sure, deferred=deferred)

    def _is_lookup(self, scope: Scope, holder: Place, method: Step, arguments: Arguments) -> bool:
        """Treat `mapping.get("key")` and the like as `mapping["key"]`, if it is such a call."""
        if isinstance(holder.value, ContextVar) and method.key == "get":
            self._read_identity(holder)
            self._read_result(scope, arguments, holder.context_value())
            return True
        key = item_step(arguments.positional[0]) if arguments.positional else COMPUTED_ITEM
        if key is COMPUTED_ITEM or not is_lookup_method(holder.value, method):
            return False
        if method.key != "get":
            self.writes.record(holder, key, accumulates=False)
        self._read_result(scope, arguments, holder.child(key))
        return True

    def _act(self, scope: Scope, use: Use, place: Place) -> None:
        match use.action:
            case Action.CALL:
                self._call(place, scope, use.detail)
                if place.parent and is_mutating_method(place.value, place.parent.value):
                    self.writes.record(
                        place.parent, accumulates=True, deferred=_writes_later(scope, use)
                    )
            case Action.MUTATE:
                self.writes.record(place, accumulates=True, deferred=_writes_later(scope, use))
            case Action.READ_ANY_ATTRIBUTE:
                self._read_any_attribute(place, scope.deferred)
            case Action.TEST_KEY if isinstance(place.value, Mapping):
                self.requirements.membership(place, use.detail)
            case Action.RETURN if scope.returns_entry and isinstance(place.value, FunctionType):
                self._read_identity(place)
            case _:
                self._read(place, deferred=True)
        if use.action is Action.COMPARE_IDENTITY and not place.is_made_on_demand:
            self.requirements.content(place)  # which also tracks whether it is an argument
        if use.action is Action.BIND and (variable := self._target(scope, use)):
            self._bind(variable, place)
        if use.action is Action.RETURN:
            self._bind(self._variables[scope, _RETURNED], place)

    # Calls

    def _call(self, place: Place, caller: Scope | None, arguments: Arguments) -> None:
        value, deferred = place.value, bool(caller and caller.deferred)
        self._read(place, deferred)
        if caller and arguments.positional:
            self._call_standard_function(value, caller, arguments)
        if type(value) in self._package and not isinstance(value, type):
            value = place.attribute("__call__").value
            self._read(place.attribute("__call__"), deferred)
        function, skip = value, 0
        if isinstance(value, MethodType):
            function, skip = value.__func__, 1
        elif isinstance(value, type):
            function, skip = class_attribute(value, "__init__"), 1
        if caller and isinstance(function, FunctionType) and function in self._package:
            callee = Scope(function, function.__code__, deferred=deferred)
            self._pass_arguments(caller, arguments, callee, skip)

    def _call_standard_function(
        self, function: object, caller: Scope, arguments: Arguments
    ) -> None:
        subject, *rest = arguments.positional
        if writes_to_first_argument(function):
            self._use_operand(caller, subject, Action.MUTATE)
        elif function is getattr or function is hasattr or function is vars:
            name = item_step(rest[0]).key if rest else None
            if isinstance(name, str):
                self._use_operand(caller, subject, Action.BIND, arguments.result, Step(True, name))
            else:
                self._use_operand(caller, subject, Action.READ_ANY_ATTRIBUTE)
        elif function is type and not rest:
            self._use_operand(caller, subject, Action.BIND, arguments.result, _CLASS)
        elif function is os.getenv:
            environment, key = self._roots.named("os.environ", os.environ), item_step(subject)
            place = environment if key is COMPUTED_ITEM else environment.child(key)
            self._read(place, caller.deferred)

    # Whole values

    def _read(self, place: Place, deferred: bool) -> None:
        if place.key not in self._ignored and self._is_first(place, deferred):
            self._later(self._read_now, place, deferred)

    def _read_now(self, place: Place, deferred: bool) -> None:
        value = place.value
        if place.absence:
            self.requirements.absence(place)
        elif is_bound_method(value):
            self._read_method(place, deferred)
        elif is_plain_data(value) and not place.is_tensor:
            self.requirements.content(place)
            self._read_objects_within(place, deferred)
        else:
            self._read_identity(place)
            self._follow_callable(place, deferred)
            self._follow_module(place, deferred)
            self._follow_instance(place, deferred)
        self._follow_class(value if isinstance(value, type) else type(value))

    def _read_identity(self, place: Place) -> None:
        if place.parent is None:
            return
        if place.is_made_on_demand:
            self._read(place.parent, deferred=True)
        else:
            self.requirements.identity(place)
        if place.is_tensor:
            self.requirements.metadata(place)

    def _read_objects_within(self, place: Place, deferred: bool) -> None:
        """Content says nothing of which tensor a container holds, or of what a function reads."""
        if place.depth < _MAX_DEPTH and self._is_first(id(place.value), deferred):
            for part in place.parts(atoms=False):
                if part.is_tensor or not is_plain_data(part.value):
                    self._read(part, deferred)
                elif part.key not in self._ignored:
                    self._read_objects_within(part, deferred)

    def _read_any_attribute(self, place: Place, deferred: bool) -> None:
        """A computed name may be that of any field, or of any function of a module or a class."""
        value = place.value
        self._read(place, deferred)
        if not self._is_first("any attribute", id(value), deferred):
            return
        if isinstance(value, ModuleType):
            for name, member in list(vars(value).items()):
                if isinstance(member, FunctionType | type) and member in self._package:
                    self._read(place.attribute(name), deferred)
            return
        for base in (value if isinstance(value, type) else type(value)).__mro__:
            if base in self._package and self._is_first("any member", id(base)):
                for name in [name for name in vars(base) if not name.startswith("__")]:
                    self._later(self._read_member, self._roots.of_class(base), name)
        is_instance = type(value) in self._package and not isinstance(value, type)
        if is_instance and hasattr(value, "__dict__") and not is_plain_data(value):
            self.requirements.fields(place)
            for name in list(vars(value)):
                self._read(place.attribute(name), deferred)

    def _follow_module(self, place: Place, deferred: bool) -> None:
        """A torch module or Paddle layer is run by its framework, whose code is not followed."""
        field = submodules_field(place.value)
        if field and place.depth < _MAX_DEPTH and self._is_first(field, id(place.value), deferred):
            submodules = place.attribute(field)
            self.requirements.structure(submodules)
            self._read(place.attribute("training"), deferred)
            self._read(place.attribute("forward"), deferred)
            for submodule in submodules.parts(atoms=False):
                self._read(submodule, deferred)

    def _read_method(self, place: Place, deferred: bool) -> None:
        method = place.value
        if place.parent and place.parent.value is method.__self__:
            receiver = place.parent
        else:
            receiver = place.attribute("__self__")
        function = getattr(method, "__func__", None)
        if not place.is_made_on_demand or (function is None and receiver is not place.parent):
            self._read_identity(place)
        if is_mutating_method(method, receiver.value) and function not in self._package:
            self.writes.record(receiver, accumulates=True)
            if method.__name__ in WRITING_METHODS:
                return
        if submodules_field(receiver.value) and method.__name__ in ("train", "eval"):
            self.writes.record(receiver, accumulates=False)
        self._read(receiver, deferred)
        if function is not None:
            self._read(place.attribute("__func__"), deferred)
            self._bind_self(function, receiver, deferred)

    def _bind_self(self, function: object, receiver: Place, deferred: bool) -> None:
        function = unwrapped(function)
        if (
            isinstance(function, FunctionType)
            and function in self._package
            and function.__code__.co_argcount
        ):
            scope = Scope(function, function.__code__, deferred=deferred)
            self._bind(self._variables[scope, scope.code.co_varnames[0]], receiver)

    def _follow_callable(self, place: Place, deferred: bool) -> None:
        value = place.value
        if isinstance(value, FunctionType) and value in self._package:
            self._follow_function(place, deferred)
        for name in callable_parts(value, self._package):
            self._read(place.attribute(name), deferred)

    def _follow_function(self, place: Place, deferred: bool) -> None:
        function, code = place.value, place.value.__code__
        if not self.reach.admits(code):
            return
        self.requirements.identity(place.attribute("__code__"))
        scope = Scope(function, code, deferred=deferred)
        self._enter(scope)
        if function.__defaults__:
            defaults = place.attribute("__defaults__")
            self._read(defaults, deferred=True)
            names = code.co_varnames[: code.co_argcount]
            for name, index in zip(
                reversed(names), reversed(range(len(defaults.value))), strict=False
            ):
                self._bind(self._variables[scope, name], defaults.item(index))
        if function.__kwdefaults__:
            defaults = place.attribute("__kwdefaults__")
            self._read(defaults, deferred=True)
            for name in function.__kwdefaults__:
                self._bind(self._variables[scope, name], defaults.item(name))

    # Classes. Instances made during the build cannot be seen, so a member counts as read once
    # any followed code mentions its name. Python and base classes call methods without a mention.

    def _follow_class(self, cls: type) -> None:
        if not self._is_first("class", id(cls)):
            return
        self._follow_class(type(cls))
        is_large = bool(self.reach.passed_over)
        for owner, name, is_called_unseen in self._classes.members(cls, of_large_package=is_large):
            if self._is_first("member", owner, name, is_called_unseen):
                read = functools.partial(self._read_member, owner, name)
                if is_called_unseen:
                    self._later(read)
                else:
                    self._names.upon(name, read)

    def _follow_instance(self, place: Place, deferred: bool) -> None:
        """Likewise for fields: an object can travel in ways that are not followed, as `*args`."""
        value = place.value
        if type(value) not in self._package or isinstance(value, type) or place.depth >= _MAX_DEPTH:
            return
        if self._is_first("instance", id(value), deferred):
            for name in field_names(value):
                self._fields_read.upon(
                    name, functools.partial(self._read_field, place, name, deferred)
                )

    def _read_field(self, place: Place, name: str, deferred: bool) -> None:
        self._read(place.attribute(name), deferred)

    def _read_member(self, cls: Place, name: str) -> None:
        member = class_attribute(cls.value, name)
        if type(member) is MemberDescriptorType:  # a slot, which a property could replace
            self.requirements.exact_type(cls.attribute(name))
        if not is_worth_reading(cls.value, member):
            return
        function = function_behind(member)
        deferred = name == "__call__"  # the builder may be returning the instance
        if isinstance(member, functools.cached_property):  # whose `__get__` would run on each hit
            owner = self._roots.of_class(defining_class(cls.value, name) or cls.value)
            member, place = member.func, owner.namespace().item(name).attribute("func")
        else:
            place = cls.attribute(name)
        if function and function in self._package and not self.reach.admits(function.__code__):
            # The builder may hand it on without running it.
            self._read_identity(place.attribute("__func__") if place.is_made_on_demand else place)
        else:
            self._read(place, deferred)
            self._bind_self(member, cls, deferred)
