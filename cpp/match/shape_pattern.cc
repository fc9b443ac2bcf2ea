#include "match/shape_pattern.h"

#include <algorithm>
#include <string>

#include "base/arguments.h"

namespace sotguard {
namespace {

py::tuple AxesArgument(const char* argument, py::handle given) {
  if (PyUnicode_Check(given.ptr()) || PyBytes_Check(given.ptr()) || PyAnySet_Check(given.ptr())) {
    RejectType(argument, "an iterable of dimensions", given);
  }
  return TupleArgument(argument, given);
}

// An integer too negative to fit is given as the most negative one that does.
int64_t IntegerItem(const char* items_name, const py::tuple& items, size_t index) {
  const std::string argument = items_name + ("[" + std::to_string(index) + "]");
  PyObject* item = PyTuple_GET_ITEM(items.ptr(), index);
  if (PyArray_IsScalar(item, Bool)) RejectType(argument.c_str(), "an integer", item);
  const py::object integer = IntegerArgument(argument.c_str(), item);
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow > 0) throw py::value_error(argument + " is too large");
  return overflow < 0 ? std::numeric_limits<int64_t>::min() : number;
}

}  // namespace

ShapePattern::ShapePattern(py::tuple dims, std::optional<int64_t> minimum)
    : dims_(std::move(dims)), minimum_(minimum) {
  for (const py::handle dim : dims_) {
    int overflow = 1;
    const int64_t size =
        PyLong_CheckExact(dim.ptr()) ? PyLong_AsLongLongAndOverflow(dim.ptr(), &overflow) : 0;
    const bool is_size = overflow == 0 && size > kSymbolic;
    sizes_.push_back(dim.is_none() ? kDynamic : is_size ? size : kSymbolic);
  }
}

bool ShapePattern::Accepts(const py::tuple& shape) const {
  if (shape.size() != rank()) return false;
  for (size_t axis = 0; axis < rank(); ++axis) {
    const py::handle dim = PyTuple_GET_ITEM(shape.ptr(), axis);
    if (!IsDynamic(axis)) {
      if (!dim.equal(py::object(dims_[axis]))) return false;
    } else if (minimum_ && !(dim >= py::int_(*minimum_))) {
      return false;
    }
  }
  return true;
}

uint64_t ShapePattern::DynamicAxes() const {
  uint64_t bits = 0;
  for (size_t axis = 0; axis < std::min<size_t>(rank(), 64); ++axis) {
    bits |= uint64_t{IsDynamic(axis)} << axis;
  }
  return bits;
}

bool ShapePattern::Equals(const ShapePattern& other) const {
  return sizes_ == other.sizes_ && minimum_ == other.minimum_ &&
         std::ranges::count(sizes_, kSymbolic) == 0;
}

ShapePattern ParseShape(py::handle shape, py::handle minimum) {
  const py::tuple items = AxesArgument("shape", shape);
  py::list dims;
  for (size_t axis = 0; axis < items.size(); ++axis) {
    PyObject* item = items[axis].ptr();
    // A shape in one pair of brackets too many would otherwise pass for a symbol.
    const bool is_symbol = PyNumber_Check(item) == 0 && !PyList_Check(item) && !PyTuple_Check(item);
    const int64_t size = is_symbol ? -1 : IntegerItem("shape", items, axis);
    dims.append(size < 0 ? py::object(py::none()) : py::int_(size));
  }
  return {py::tuple(dims), CountArgument("min_non_specialized_number", minimum)};
}

py::tuple FreeDimensions(const py::tuple& shape, py::handle dynamic_dims) {
  const auto rank = static_cast<int64_t>(shape.size());
  py::list dims(shape);
  if (dynamic_dims.ptr() == Py_True) {
    for (int64_t axis = 0; axis < rank; ++axis) dims[axis] = py::none();
    return dims;
  }
  const py::tuple items = AxesArgument("dynamic_dims", dynamic_dims);
  for (size_t index = 0; index < items.size(); ++index) {
    const int64_t axis = IntegerItem("dynamic_dims", items, index);
    if (axis < -rank || axis >= rank) {
      throw py::value_error("dynamic_dims holds " + std::to_string(axis) +
                            ", which is out of range for a tensor of rank " + std::to_string(rank));
    }
    dims[axis < 0 ? axis + rank : axis] = py::none();
  }
  return dims;
}

}  // namespace sotguard
