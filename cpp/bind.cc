// The module, with the guards, the nodes and the tree.
#include <pybind11/stl.h>

#include "bind_support.h"
#include "cpython/attributes.h"
#include "cpython/scalars.h"
#include "cpython/supported.h"
#include "engine/frames.h"
#include "engine/hook_frame.h"
#include "match/classes.h"
#include "match/tensor.h"

namespace sotguard {
namespace {

using namespace pybind11::literals;

// One py::handle for each py::arg, so that constructors check their own arguments and name them.
template <typename>
using AnyObject = py::handle;

PyObject* CheckGuard(PyObject* self, PyObject* value) {
  return ReturnToPython([&] {
    const int answer = Self<GuardBase>(self).Check(value);
    return answer < 0 ? py::object() : Own(answer != 0 ? Py_True : Py_False);
  });
}

PyObject* CheckNode(PyObject* self, PyObject* frame) {
  return ReturnToPython([&] { return py::bool_(Self<GuardNodeBase>(self).Check(frame)); });
}

PyObject* LookUpInNode(PyObject* self, PyObject* frame) {
  return ReturnToPython([&] { return py::cast(Self<GuardNodeBase>(self).Lookup(frame)); });
}

PyObject* LookUpInTree(PyObject* self, PyObject* frame) {
  return ReturnToPython([&] { return Steal(Self<GuardTree>(self).Lookup(frame)); });
}

PyMethodDef check_guard{"check", CheckGuard, METH_O,
                        "check($self, value, /)\n--\n\nWhether the guard hits this value."};
PyMethodDef check_node{"check", CheckNode, METH_O,
                       "check($self, frame, /)\n--\n\nWhether this node alone hits."};
PyMethodDef look_up_in_node{
    "lookup", LookUpInNode, METH_O,
    "lookup($self, frame, /)\n--\n\nIf the node hits: its own index, else its children's first."};
PyMethodDef look_up_in_tree{
    "lookup", LookUpInTree, METH_O,
    "lookup($self, frame, /)\n--\n\nThe lowest index of a chain that hits, or None."};

py::object OrNone(const py::object& object) { return object ? object : py::none(); }

template <typename T>
py::class_<T> BindBase(py::module_& module, const char* name, const char* doc) {
  return {module, name, doc, py::custom_type_setup(Collectable<T>)};
}

// Final, because the engine would not see a method that a subclass overrides.
template <typename T, typename Base>
py::class_<T, Base> BindFinal(py::module_& module, const char* name, const char* doc) {
  return {module, name, doc, py::is_final(), py::custom_type_setup(Collectable<Base>)};
}

template <typename T, typename... Arguments>
auto BindGuardClass(py::module_& module, const char* name, const char* doc,
                    const Arguments&... arguments) {
  auto cls = BindFinal<T, GuardBase>(module, name, doc);
  cls.def(py::init<AnyObject<Arguments>...>(), arguments...);
  AddDirectMethod(cls, check_guard);
  return cls;
}

void BindGuard(py::module_& m) {
  AddDirectMethod(
      BindBase<GuardBase>(m, "GuardBase", "A check on one value, fixed when it is built.")
          .def_property_readonly("expected", Checked<GuardBase>([](const GuardBase& self) {
                                   return self.predicate().Expected();
                                 }),
                                 "What the guard accepts, for people to read.")
          .def("__repr__", Described("guard_repr")),
      check_guard);

  const auto make_group = [](const char* argument) {
    return [argument](py::handle guards) {
      return std::make_unique<GuardGroup>(HeldArguments<GuardBase>(argument, guards));
    };
  };
  AddDirectMethod(BindFinal<GuardGroup, GuardBase>(m, "GuardGroup", "Hits if all hit, in order.")
                      .def(py::init(make_group("guards")), "guards"_a),
                  check_guard);
  m.def("merge_guard", make_group("py_guards"), "py_guards"_a, "A GuardGroup of these guards.");

  BindGuardClass<LambdaGuard>(m, "LambdaGuard", "Hits if the function's result is truthy.",
                              "guard_check_fn"_a);
  BindGuardClass<TypeMatchGuard>(m, "TypeMatchGuard", "Hits a value of exactly this type.",
                                 "py_type"_a);
  BindGuardClass<InstanceCheckGuard>(m, "InstanceCheckGuard", "Hits where isinstance is true.",
                                     "isinstance_obj"_a);
  BindGuardClass<IdMatchGuard>(m, "IdMatchGuard",
                               "Hits this very object, held weakly if it can be.", "py_obj"_a);
  BindGuardClass<WeakRefMatchGuard>(m, "WeakRefMatchGuard",
                                    "Hits this object while it lives; a bound method by its parts.",
                                    "func"_a);
  BindGuardClass<ValueMatchGuard>(m, "ValueMatchGuard",
                                  "Hits the same value, with the exact type at every level.",
                                  "py_value"_a);
  BindGuardClass<FloatCloseGuard>(m, "FloatCloseGuard", "Hits a float less than epsilon away.",
                                  "value"_a, "epsilon"_a);
  BindGuardClass<LengthMatchGuard>(m, "LengthMatchGuard", "Hits a value of this length.",
                                   "length"_a);
  BindGuardClass<RangeMatchGuard>(m, "RangeMatchGuard",
                                  "Hits a range with this start, stop and step.", "range_obj"_a);
  BindGuardClass<AttributeMatchGuard>(m, "AttributeMatchGuard",
                                      "Hits if the attribute has the value that obj's had.",
                                      "obj"_a, "attr_name"_a);
  BindGuardClass<LayerMatchGuard>(
      m, "LayerMatchGuard", "Hits this very layer, in the same training mode.", "layer_obj"_a);
  BindGuardClass<DtypeMatchGuard>(
      m, "DtypeMatchGuard", "Hits a tensor with this dtype, of the dtype's framework.", "dtype"_a);
  BindGuardClass<ShapeMatchGuard>(m, "ShapeMatchGuard",
                                  "Hits a tensor of this shape. None is a dynamic dimension.",
                                  "shape"_a, "min_non_specialized_number"_a = 1);
  BindGuardClass<NumPyArrayShapeMatchGuard>(m, "NumPyArrayShapeMatchGuard",
                                            "Hits a NumPy array or scalar of this shape.",
                                            "shape"_a, "min_non_specialized_number"_a = 1);
  BindGuardClass<NumPyDtypeMatchGuard>(
      m, "NumPyDtypeMatchGuard", "Hits a NumPy array or scalar with an equal dtype.", "dtype"_a);
  m.attr("NumpyDtypeMatchGuard") = m.attr("NumPyDtypeMatchGuard");
  BindGuardClass<NumPyArrayValueMatchGuard>(
      m, "NumPyArrayValueMatchGuard", "Hits an array of this shape with exactly equal elements.",
      "array"_a);
  BindGuardClass<IsNotDenseTensorHoldAllocationMatchGuard>(
      m, "IsNotDenseTensorHoldAllocationMatchGuard", "Hits a Paddle tensor with no allocation.");
  BindGuardClass<TensorMatchGuard>(
      m, "TensorMatchGuard",
      "Hits a tensor with this one's type, dtype, shape, strides, device and gradient flag.",
      "tensor"_a, "dynamic_dims"_a = py::tuple());
  BindGuardClass<KeysMatchGuard>(m, "KeysMatchGuard",
                                 "Hits a mapping with just these keys, in this order.", "keys"_a);
  BindGuardClass<HasKeyGuard>(m, "HasKeyGuard", "Hits a container that has this key.", "key"_a);
  BindGuardClass<LacksKeyGuard>(m, "LacksKeyGuard", "Hits a container without this key.", "key"_a);
  BindGuardClass<LacksAttributeGuard>(m, "LacksAttributeGuard",
                                      "Hits a value without this attribute.", "attr_name"_a);
  BindGuardClass<FieldsMatchGuard>(
      m, "FieldsMatchGuard", "Hits an object whose __dict__ has just these names, in this order.",
      "names"_a);
  BindGuardClass<ClassMatchGuard>(m, "ClassMatchGuard",
                                  "Hits this class while it and its bases keep their attributes.",
                                  "cls"_a)
      .def("_snapshot", Checked<ClassMatchGuard>([](const ClassMatchGuard& self) {
             return NamespacesOf(self.predicate());
           }));
}

Held<ExprNode> Operand(const char* argument, py::handle given) {
  return HeldArgument<ExprNode>(argument, given);
}

void BindExprNode(py::module_& m) {
  BindBase<ExprNode>(m, "ExprNodeBase", "A way from a frame to a value.")
      .def("eval", Checked<ExprNode, py::handle>([](const ExprNode& self, py::handle frame) {
             return self.Eval(frame.ptr());
           }),
           "frame"_a, py::pos_only(), "The value in this frame. Raises what Python would.")
      .def("stringify", Described("stringify_expr"), "The expression as Python would spell it.")
      .def("__repr__", Described("expr_repr"))
      .def_property_readonly("operands", Checked<ExprNode>([](const ExprNode& self) {
                               return py::tuple(py::cast(self.operands()));
                             }))
      .def_property_readonly(
          "name", Checked<ExprNode>([](const ExprNode& self) { return OrNone(self.name()); }))
      .def_property_readonly(
          "value", Checked<ExprNode>([](const ExprNode& self) { return OrNone(self.value()); }));
  m.attr("ExprNode") = m.attr("ExprNodeBase");

  BindFinal<ConstantExprNode, ExprNode>(m, "ConstantExprNode", "This object, in every frame.")
      .def(py::init<py::handle>(), "value_ptr"_a);
  BindFinal<ExternVarExprNode, ExprNode>(m, "ExternVarExprNode", "A constant that has a name.")
      .def(py::init<py::handle, py::handle>(), "var_name"_a, "value_ptr"_a);
  BindFinal<LocalVarExprNode, ExprNode>(m, "LocalVarExprNode",
                                        "An argument, cell or free variable.")
      .def(py::init<py::handle>(), "var_name"_a);
  BindFinal<GlobalVarExprNode, ExprNode>(m, "GlobalVarExprNode", "A global, else a builtin.")
      .def(py::init<py::handle>(), "var_name"_a);
  BindFinal<AttributeExprNode, ExprNode>(m, "AttributeExprNode", "var_expr.attr_name")
      .def(py::init([](py::handle owner, py::handle name) {
             return new AttributeExprNode(Operand("var_expr", owner), name);
           }),
           "var_expr"_a, "attr_name"_a);
  BindFinal<FieldExprNode, ExprNode>(m, "FieldExprNode", "An entry of the instance's own __dict__.")
      .def(py::init([](py::handle owner, py::handle name) {
             return new FieldExprNode(Operand("var_expr", owner), name);
           }),
           "var_expr"_a, "field_name"_a);
  BindFinal<ItemExprNode, ExprNode>(m, "ItemExprNode", "var_expr[key_expr], inserting nothing.")
      .def(py::init([](py::handle container, py::handle key) {
             const Held<ExprNode> first = Operand("var_expr", container);
             return new ItemExprNode(first, Operand("key_expr", key));
           }),
           "var_expr"_a, "key_expr"_a);
  BindFinal<BinaryExprNode, ExprNode>(m, "BinaryExprNode",
                                      "A comparison or arithmetic: lhs op rhs.")
      .def(py::init([](py::handle lhs, py::handle rhs, py::handle op) {
             const Held<ExprNode> first = Operand("lhs", lhs);
             return new BinaryExprNode(first, Operand("rhs", rhs), op);
           }),
           "lhs"_a, "rhs"_a, "op"_a);
  BindFinal<UnaryExprNode, ExprNode>(m, "UnaryExprNode",
                                     "One of + - ~ not ! bool, applied to expr.")
      .def(py::init([](py::handle expr, py::handle op) {
             return new UnaryExprNode(Operand("expr", expr), op);
           }),
           "expr"_a, "op"_a);
  BindFinal<CallExprNode, ExprNode>(m, "CallExprNode", "func(*args)")
      .def(py::init([](py::handle func, py::handle args) {
             return new CallExprNode(func, HeldArguments<ExprNode>("args", args));
           }),
           "func"_a, "args"_a);
  BindFinal<FrameExprNode, ExprNode>(m, "FrameExprNode", "The frame, with f_locals and f_globals.")
      .def(py::init<>());
  BindFinal<SyntaxExprNode, ExprNode>(m, "SyntaxExprNode", "A part of make_guard's native guard.")
      .def(py::init([](py::handle syntax, py::handle operands, py::handle callee) {
             return new SyntaxExprNode(syntax, HeldArguments<ExprNode>("operands", operands),
                                       callee);
           }),
           "syntax"_a, "operands"_a, "callee"_a = py::none())
      .def_static(
          "apart",
          [](py::handle node) {
            return std::make_unique<SyntaxExprNode>(*Operand("node", node).pointer);
          },
          "node"_a, "A copy whose value the engine shares with no other node.");
}

// `make` takes one handle for each of `arguments`, then the continuation.
template <typename T, typename Make, typename... Arguments>
void BindGuardNodeClass(py::module_& module, const char* name, const char* doc, Make make,
                        const Arguments&... arguments) {
  const auto construct = [make](AnyObject<Arguments>... given, py::handle next, py::handle index) {
    Continuation continuation{HeldArguments<GuardNodeBase>("next_guard_nodes", next), {}};
    if (!index.is_none())
      continuation.return_cache_index = CountArgument("return_cache_index", index);
    return make(given..., std::move(continuation));
  };
  auto cls = BindFinal<T, GuardNodeBase>(module, name, doc);
  cls.def(py::init(construct), arguments..., "next_guard_nodes"_a = py::tuple(),
          "return_cache_index"_a = py::none());
  AddDirectMethod(cls, check_node);
  AddDirectMethod(cls, look_up_in_node);
}

ExprNodes Exprs(py::handle exprs) { return HeldArguments<ExprNode>("exprs", exprs); }

void BindGuardNode(py::module_& m) {
  using Base = GuardNodeBase;
  auto base = BindBase<Base>(m, "GuardNodeBase", "A guard applied to values from a frame.");
  base.def("stringify", Described("stringify_node"), "The node's check, for people to read.")
      .def("__repr__", Described("node_repr"))
      .def_property_readonly("guard",
                             Checked<Base>([](const Base& self) { return self.guard().owner; }))
      .def_property_readonly("exprs", Checked<Base>([](const Base& self) {
                               return py::tuple(py::cast(self.exprs()));
                             }))
      .def_property_readonly("next_guard_nodes", Checked<Base>([](const Base& self) {
                               return py::list(OwnersOf(self.continuation().next_guard_nodes));
                             }))
      .def_property_readonly("return_cache_index", Checked<Base>([](const Base& self) {
                               return self.continuation().return_cache_index;
                             }));
  AddDirectMethod(base, check_node);
  AddDirectMethod(base, look_up_in_node);

  BindGuardNodeClass<GuardNode>(
      m, "GuardNode", "Hits if the guard hits the one expression's value.",
      [](py::handle guard, py::handle exprs, Continuation next) {
        Held<GuardBase> held = HeldArgument<GuardBase>("guard", guard);
        // A node's own bare guard may take other than one value.
        if (typeid(*held.pointer) == typeid(GuardBase))
          RejectType("guard", "a public guard", guard);
        return new GuardNode(std::move(held), Exprs(exprs), std::move(next));
      },
      "guard"_a, "exprs"_a);
  BindGuardNodeClass<ExprGuardNode>(
      m, "ExprGuardNode", "Hits if the expression is truthy.",
      [](py::handle expr, Continuation next) {
        return new ExprGuardNode(Wrap, Operand("expr", expr), std::move(next));
      },
      "expr"_a);
  BindGuardNodeClass<DummyGuardNode>(
      m, "DummyGuardNode", "Always hits, or never does.",
      [](py::handle return_true, Continuation next) {
        if (!PyBool_Check(return_true.ptr())) RejectType("return_true", "a bool", return_true);
        return new DummyGuardNode(Wrap, return_true.ptr() == Py_True, std::move(next));
      },
      "return_true"_a = true);
  BindGuardNodeClass<TensorDistMetaMatchGuardNode>(
      m, "TensorDistMetaMatchGuardNode", "Hits a Paddle tensor that is distributed in this way.",
      [](py::handle dist_info, py::handle exprs, Continuation next) {
        return new TensorDistMetaMatchGuardNode(Wrap, dist_info, Exprs(exprs), std::move(next));
      },
      "dist_info"_a, "exprs"_a);
  BindGuardNodeClass<AliasGuardNode>(
      m, "AliasGuardNode", "Hits if the expressions are all one object.",
      [](py::handle exprs, Continuation next) {
        return new AliasGuardNode(Wrap, Exprs(exprs), std::move(next));
      },
      "exprs"_a);
  BindGuardNodeClass<DistinctGuardNode>(
      m, "DistinctGuardNode", "Hits if no two of the expressions are one object.",
      [](py::handle exprs, Continuation next) {
        return new DistinctGuardNode(Wrap, Exprs(exprs), std::move(next));
      },
      "exprs"_a);
}

void BindGuardTree(py::module_& m) {
  auto tree =
      BindBase<GuardTree>(m, "GuardTree", "Chains of guard nodes, compiled to one program.");
  tree.def(py::init([](py::handle chains) {
             if (!py::isinstance<py::iterable>(chains)) {
               RejectType("guard_chain_list", "iterable", chains);
             }
             auto self = std::make_unique<GuardTree>();
             for (const py::handle chain : chains) {
               self->AddGuardChain(
                   HeldArguments<GuardNodeBase>("a chain of guard_chain_list", chain));
             }
             return self;
           }),
           "guard_chain_list"_a = py::tuple())
      .def("add_guard_chain", Checked<GuardTree, py::handle>([](GuardTree& self, py::handle chain) {
             self.AddGuardChain(HeldArguments<GuardNodeBase>("guard_chain", chain));
           }),
           "guard_chain"_a, "Adds a chain, with the next index.")
      .def("explain", Checked<GuardTree, py::handle>([](GuardTree& self, py::handle frame) {
             return Explain(Import("builtins").attr("enumerate")(self.Chains()), frame);
           }),
           "frame"_a, "The first guard that misses in each chain.")
      .def("stringify", Described("stringify_tree"), "Every chain, for people to read.")
      .def("to_dot", Described("to_dot"), "The shared decision structure, for Graphviz.")
      .def("__len__", Checked<GuardTree>(&GuardTree::size))
      .def("__repr__", Checked<GuardTree>([](const GuardTree& self) {
             return "<GuardTree of " + std::to_string(self.size()) +
                    (self.size() == 1 ? " chain>" : " chains>");
           }))
      .def_property_readonly("chains", Checked<GuardTree>(&GuardTree::Chains))
      .def("_test_ids", Checked<GuardTree>(&GuardTree::TestIds))
      .def("_replay_stats", Checked<GuardTree>([](const GuardTree& self) {
             const ReplayStats stats = self.program().CountReplays();
             return py::dict("plans"_a = stats.plans, "facts"_a = stats.facts,
                             "replays"_a = stats.replays);
           }));
  AddDirectMethod(tree, look_up_in_tree);
}

// pybind11 aborts on making an instance of its own base class, as pickle's oldest protocols would.
void ForbidBareInstances() {
  auto* base = reinterpret_cast<PyTypeObject*>(py::detail::get_internals().instance_base);
  static const newfunc make = base->tp_new;
  base->tp_new = [](PyTypeObject* type, PyObject* args, PyObject* kwargs) {
    return ReturnToPython([&] {
      if (py::detail::all_type_info(type).empty()) {
        throw py::type_error(std::string("cannot create '") + type->tp_name + "' instances");
      }
      return Steal(make(type, args, kwargs));
    });
  };
}

void SealClasses(const py::module_& module) {
  for (const auto [name, cls] : py::dict(module.attr("__dict__"))) {
    auto* type = reinterpret_cast<PyTypeObject*>(cls.ptr());
    if (!PyType_Check(cls.ptr()) || PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE)) continue;
    // Pickle's own message would name pybind11's base class.
    if (cls.attr("__reduce__").is(py::type::of(py::none()).attr("__reduce__"))) {
      cls.attr("__reduce__") = py::cpp_function(
          [](py::handle self) {
            throw py::type_error(std::string("cannot pickle a ") + Py_TYPE(self.ptr())->tp_name);
          },
          py::is_method(cls));
    }
    // Assigning to __class__ could give an instance another class's methods.
    type->tp_flags |= Py_TPFLAGS_IMMUTABLETYPE;
  }
}

}  // namespace
}  // namespace sotguard

PYBIND11_MODULE(checked_core, module) {
  using namespace sotguard;
  if (!CheckInterpreter()) throw py::error_already_set();
  ImportNumPy();
  InitScalars();
  InitAttributeReader();
  InitFrames();
  InitHookFrameType();
  ForbidBareInstances();
  module.doc() = "sotguard's native core. Import its names from sotguard.";
  BindGuard(module);
  BindExprNode(module);
  BindGuardNode(module);
  BindGuardTree(module);
  BindDispatch(module);
  SealClasses(module);
}

// On 3.11, pybind11's entry point deadlocks in a subinterpreter. From 3.13 on this one is always
// called in the main interpreter, so the module's body checks too.
PyMODINIT_FUNC PyInit__core() {  // NOLINT(bugprone-reserved-identifier)
  return sotguard::CheckInterpreter() ? PyInit_checked_core() : nullptr;
}
