// The predicates on tensors and NumPy arrays. Each factory throws for a bad argument.
#pragma once

#include <memory>

#include "match/predicate.h"

namespace sotguard {

// Called once, when the module loads. Throws.
void ImportNumPy();

// An ndarray or a NumPy scalar, subclasses too. Only reads memory.
bool IsNumPyValue(PyObject* value);

// Its type has `__dlpack__`.
bool IsTensor(PyObject* value);

std::unique_ptr<Predicate> MatchDtype(py::handle dtype);
std::unique_ptr<Predicate> MatchShape(py::handle shape, py::handle minimum);
std::unique_ptr<Predicate> MatchNumPyShape(py::handle shape, py::handle minimum);
std::unique_ptr<Predicate> MatchNumPyDtype(py::handle dtype);

// The same shape and exactly equal elements, whatever their dtype.
std::unique_ptr<Predicate> MatchArrayElements(py::handle array);

// "The same value" for an ndarray or a NumPy scalar: exact type, dtype, shape and elements.
std::unique_ptr<Predicate> MatchSameArray(py::handle array);

std::unique_ptr<Predicate> MatchUnallocatedTensor();

// The exact type and all the metadata of `tensor`, but for the sizes of `dynamic_dims`.
std::unique_ptr<Predicate> MatchTensor(py::handle tensor, py::handle dynamic_dims);

// Tests a tensor alone if `dist_info` is None, else a tensor and the function that describes it.
std::unique_ptr<Predicate> MatchDistMeta(py::handle dist_info);

PyTypeObject* NdarrayType();

// `array.dtype`, of an exact ndarray whose type is already noted.
Cell ReadDtype(Witness witness, Cell array);

}  // namespace sotguard
