// The caches, the callables and the frame hook.
#include "bind_support.h"
#include "cpython/items.h"
#include "dispatch/frame_dispatcher.h"
#include "dispatch/specialized_function.h"
#include "engine/frames.h"
#include "engine/hook_frame.h"

namespace sotguard {
namespace {

using namespace pybind11::literals;

constexpr int kDefaultMaxEntries = 256;

size_t MaxEntries(py::handle given) { return CountArgument("max_entries", given, 1); }

// Takes (frame, default=None).
template <py::object (GuardedCache::*kFind)(const Frame&)>
PyObject* FindInCache(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* names) {
  return ReturnToPython([&] {
    PyObject* frame = count > 0 ? values[0] : nullptr;
    PyObject* fallback = count > 1 ? values[1] : nullptr;
    bool fits = count <= 2;
    for (Py_ssize_t i = 0; fits && names != nullptr && i < Py_SIZE(names); ++i) {
      const auto is = [&](const char* name) {
        return PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, i), name) == 0;
      };
      fits = (is("frame") || is("default")) &&
             std::exchange(is("frame") ? frame : fallback, values[count + i]) == nullptr;
    }
    if (!fits || frame == nullptr) throw py::type_error("the arguments are (frame, default=None)");
    auto& cache = Self<GuardedCache>(self);
    py::object payload = (cache.*kFind)(FrameView(frame, cache.reads_globals()).frame());
    return payload ? std::move(payload) : Own(fallback != nullptr ? fallback : Py_None);
  });
}

PyMethodDef cache_get{"get", AsMethod(FindInCache<&GuardedCache::Get>),
                      METH_FASTCALL | METH_KEYWORDS,
                      "get($self, frame, default=None)\n--\n\n"
                      "The payload of the oldest entry that hits, or `default`."};
PyMethodDef cache_peek{"peek", AsMethod(FindInCache<&GuardedCache::Peek>),
                       METH_FASTCALL | METH_KEYWORDS,
                       "peek($self, frame, default=None)\n--\n\n"
                       "Like `get`, but neither counted nor a use of the entry."};

void BindGuardedCache(py::module_& m) {
  using Cache = GuardedCache;
  const auto count = [](size_t Cache::Counts::* field) {
    return Checked<Cache>([field](const Cache& self) { return self.counts().*field; });
  };
  py::class_<Cache> cache(m, "GuardedCache",
                          "Payloads by guard chain. When full, it evicts the least recently used.",
                          py::custom_type_setup(Collectable<Cache>));
  cache
      .def(py::init([](py::handle max_entries) { return new Cache(MaxEntries(max_entries)); }),
           "max_entries"_a = kDefaultMaxEntries)
      .def("add",
           Checked<Cache, py::handle, py::handle>(
               [](Cache& self, py::handle chain, py::handle payload) {
                 return self.Add(HeldArguments<GuardNodeBase>("chain", chain), payload);
               }),
           "chain"_a, "payload"_a, "Adds an entry and returns its index.")
      .def("clear", Checked<Cache>(&Cache::Clear), "Drops every entry and resets the counts.")
      .def("entries", Checked<Cache>(&Cache::Entries), "(index, chain, payload), oldest first.")
      .def("explain", Checked<Cache, py::handle>([](const Cache& self, py::handle frame) {
             py::list chains;
             for (const py::handle entry : self.Entries()) chains.append(entry[py::slice(0, 2, 1)]);
             return Explain(chains, frame);
           }),
           "frame"_a, "The first guard that misses in each entry.")
      .def("__len__", Checked<Cache>(&Cache::size))
      .def("__repr__", Checked<Cache>([](const Cache& self) {
             return py::str("<GuardedCache with {} of {} entries>")
                 .format(self.size(), self.max_entries());
           }))
      .def_property_readonly("max_entries", Checked<Cache>(&Cache::max_entries))
      .def_property_readonly("hits", count(&Cache::Counts::hits))
      .def_property_readonly("misses", count(&Cache::Counts::misses))
      .def_property_readonly("evictions", count(&Cache::Counts::evictions));
  AddDirectMethod(cache, cache_get);
  AddDirectMethod(cache, cache_peek);
}

PyObject* CallDispatcher(PyObject* self, PyObject* args, PyObject* kwargs) {
  return ReturnToPython([&] {
    if (Py_SIZE(args) != 1) throw py::type_error("the one positional argument is the frame");
    return Self<FrameDispatcher>(self).Call(PyTuple_GET_ITEM(args, 0), kwargs);
  });
}

void BindFrameHook(py::module_& m) {
  using Dispatcher = FrameDispatcher;
  py::class_<Dispatcher>(m, "FrameDispatcher", "The native part of FrameCache.",
                         py::custom_type_setup([](PyHeapTypeObject* type) {
                           Collectable<Dispatcher>(type);
                           type->ht_type.tp_call = CallDispatcher;
                         }))
      .def(py::init([](py::handle on_miss, py::handle max_entries) {
             return new Dispatcher(on_miss, MaxEntries(max_entries), [](size_t size) {
               return Wrap(std::make_unique<GuardedCache>(size));
             });
           }),
           "on_miss"_a, "max_entries"_a = kDefaultMaxEntries)
      .def("cache_for", Checked<Dispatcher, py::handle>(&Dispatcher::CacheFor), "code"_a,
           "The cache for this code object.")
      .def("caches", Checked<Dispatcher>(&Dispatcher::Caches), "Each (code, cache) pair.")
      .def("clear", Checked<Dispatcher>(&Dispatcher::ClearCaches), "Drops every cache.");

  m.attr("HookFrame") = py::handle(reinterpret_cast<PyObject*>(hook_frame_type));
  m.def(
      "set_eval_frame",
      [](py::object callback) {
        const bool native = Py_TYPE(callback.ptr())->tp_call == CallDispatcher;
        NativeCallback* dispatcher = native ? &Self<Dispatcher>(callback.ptr()) : nullptr;
        return SetEvalFrame(std::move(callback), dispatcher);
      },
      "callback"_a, "Sets this thread's frame callback, or None, and returns the previous one.");
}

PyObject* CallSpecialized(PyObject* self, PyObject* const* values, size_t count, PyObject* names) {
  return ReturnToPython(
      [&] { return Self<SpecializedFunction>(self).Call({values, count, names}); });
}

PyObject* BindSpecialized(PyObject* self, PyObject* const* values, Py_ssize_t count,
                          PyObject* names) {
  return ReturnToPython(
      [&] { return Self<SpecializedFunction>(self).Bind({values, size_t(count), names}); });
}

PyMethodDef bind_specialized{"_bind", AsMethod(BindSpecialized), METH_FASTCALL | METH_KEYWORDS,
                             "The arguments by name, or None if they do not fit."};

void BindSpecializedFunction(py::module_& m) {
  py::class_<SpecializedFunction> function(
      m, "SpecializedFunction", "A function made by @specialize.", py::is_final(),
      py::dynamic_attr(), py::custom_type_setup([](PyHeapTypeObject* type) {
        Vectorcallable<SpecializedFunction, CallSpecialized>(type);
        type->ht_type.tp_flags |= Py_TPFLAGS_METHOD_DESCRIPTOR;
        type->ht_type.tp_descr_get = [](PyObject* self, PyObject* instance, PyObject* /*owner*/) {
          const bool unbound = instance == nullptr || instance == Py_None;
          return unbound ? Py_NewRef(self) : PyMethod_New(self, instance);
        };
      }));
  function
      .def(py::init([](py::handle signature, py::handle cache, py::handle on_miss) {
             return new SpecializedFunction(signature, HeldArgument<GuardedCache>("cache", cache),
                                            on_miss);
           }),
           "signature"_a, "cache"_a, "on_miss"_a)
      .def("__reduce__", [](py::handle self) { return py::getattr(self, "__qualname__"); })
      .def("__repr__", [](py::handle self) {
        return py::str("<specialized function {}>")
            .format(py::getattr(self, "__qualname__", py::str("?")));
      });
  AddDirectMethod(function, bind_specialized);
}

// A tree as a function from a frame to a bool.
struct CompiledGuard {
  Held<GuardTree> tree;

  void Traverse(Visitor& visit) const { visit(tree.owner); }
};

PyObject* CallCompiled(PyObject* self, PyObject* const* values, size_t count, PyObject* names) {
  return ReturnToPython([&] {
    if (PyVectorcall_NARGS(count) != 1 || (names != nullptr && Py_SIZE(names) != 0)) {
      throw py::type_error("a guard takes one positional argument, the frame");
    }
    const py::object index = Steal(Self<CompiledGuard>(self).tree->Lookup(values[0]));
    return index ? Own(index.is_none() ? Py_False : Py_True) : index;
  });
}

PyObject* ReadItemForSource(PyObject* /*module*/, PyObject* const* values, Py_ssize_t count) {
  return ReturnToPython([&] {
    if (count != 2) throw py::type_error("the arguments are (container, key)");
    return Steal(GetItemWithoutInserting(values[0], values[1]));
  });
}

PyMethodDef read_item{"read_item", AsMethod(ReadItemForSource), METH_FASTCALL,
                      "read_item($module, container, key, /)\n--\n\n"
                      "container[key], but a key that a defaultdict lacks is a KeyError."};

void BindCompiledGuard(py::module_& m) {
  m.attr(read_item.ml_name) =
      StealOrThrow(PyCFunction_NewEx(&read_item, m.ptr(), m.attr("__name__").ptr()));
  py::class_<CompiledGuard>(m, "CompiledGuard", "make_guard's native guard: guard(frame) -> bool.",
                            py::is_final(), py::dynamic_attr(),
                            py::custom_type_setup(Vectorcallable<CompiledGuard, CallCompiled>))
      .def(py::init([](py::handle tree) {
             return CompiledGuard{HeldArgument<GuardTree>("tree", tree)};
           }),
           "tree"_a)
      .def("__repr__", [](py::handle self) {
        return py::str("<CompiledGuard {}>").format(py::getattr(self, "inlined_expr", py::str("")));
      });
}

}  // namespace

void BindDispatch(py::module_& module) {
  BindGuardedCache(module);
  BindFrameHook(module);
  BindSpecializedFunction(module);
  BindCompiledGuard(module);
}

}  // namespace sotguard
