#include "engine/operators.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

namespace sotguard {
namespace {

template <typename Number, typename Function>
bool Apply(uintptr_t a, uintptr_t b, uintptr_t* result) {
  const auto value = Function()(std::bit_cast<Number>(a), std::bit_cast<Number>(b));
  if constexpr (std::is_same_v<decltype(value), const bool>) {
    *result = value;
  } else {
    *result = std::bit_cast<uintptr_t>(value);
  }
  return true;
}

template <bool (*kFunction)(int64_t, int64_t, int64_t*)>
bool OnIntegers(uintptr_t a, uintptr_t b, uintptr_t* result) {
  int64_t value = 0;
  const bool fits = kFunction(int64_t(a), int64_t(b), &value);
  *result = value;
  return fits;
}

bool Add(int64_t a, int64_t b, int64_t* result) { return !__builtin_add_overflow(a, b, result); }
bool Subtract(int64_t a, int64_t b, int64_t* result) {
  return !__builtin_sub_overflow(a, b, result);
}
bool Multiply(int64_t a, int64_t b, int64_t* result) {
  return !__builtin_mul_overflow(a, b, result);
}
bool Negate(int64_t a, int64_t /*unused*/, int64_t* result) { return Subtract(0, a, result); }

template <bool kRemainder>
bool FloorDivide(int64_t a, int64_t b, int64_t* result) {
  if (b == 0 || a == INT64_MIN) return false;
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  *result = kRemainder ? a % b + (rounded_up ? b : 0) : a / b - int64_t{rounded_up};
  return true;
}

bool Power(int64_t base, int64_t exponent, int64_t* result) {
  if (exponent < 0 || exponent > 63) return false;
  for (*result = 1; exponent > 0; --exponent) {
    if (!Multiply(*result, base, result)) return false;
  }
  return true;
}

bool ShiftLeft(int64_t a, int64_t b, int64_t* result) {
  return b >= 0 && b < 63 && Multiply(a, int64_t{1} << b, result);
}

bool ShiftRight(int64_t a, int64_t b, int64_t* result) {
  *result = a >> std::clamp<int64_t>(b, 0, 63);
  return b >= 0;
}

bool DivideFloats(uintptr_t a, uintptr_t b, uintptr_t* result) {
  return std::bit_cast<double>(b) != 0 && Apply<double, std::divides<>>(a, b, result);
}

template <int kComparison, typename Function>
constexpr Operator Comparison(std::string_view symbol) noexcept {
  return {symbol, Operator::kComparison,
          [](PyObject* a, PyObject* b) { return PyObject_RichCompare(a, b, kComparison); },
          Apply<int64_t, Function>, Apply<double, Function>};
}

template <PyObject* (*kFunction)(PyObject*)>
PyObject* Unary(PyObject* operand, PyObject* /*unused*/) {
  return kFunction(operand);
}

template <int (*kFunction)(PyObject*)>
PyObject* Truth(PyObject* operand, PyObject* /*unused*/) {
  const int truth = kFunction(operand);
  return truth < 0 ? nullptr : PyBool_FromLong(truth);
}

PyObject* PowerOfObjects(PyObject* a, PyObject* b) { return PyNumber_Power(a, b, Py_None); }

template <bool kAnswer>
PyObject* IsSameObject(PyObject* a, PyObject* b) {
  return PyBool_FromLong((a == b) == kAnswer);
}

template <bool kAnswer>
PyObject* IsMemberOf(PyObject* item, PyObject* container) {
  const int found = PySequence_Contains(container, item);
  return found < 0 ? nullptr : PyBool_FromLong((found != 0) == kAnswer);
}

using enum Operator::Result;

const std::array kBinary{
    Comparison<Py_LT, std::less<>>("<"),
    Comparison<Py_LE, std::less_equal<>>("<="),
    Comparison<Py_EQ, std::equal_to<>>("=="),
    Comparison<Py_NE, std::not_equal_to<>>("!="),
    Comparison<Py_GT, std::greater<>>(">"),
    Comparison<Py_GE, std::greater_equal<>>(">="),
    Operator{"+", kLikeOperands, PyNumber_Add, OnIntegers<Add>, Apply<double, std::plus<>>},
    Operator{"-", kLikeOperands, PyNumber_Subtract, OnIntegers<Subtract>,
             Apply<double, std::minus<>>},
    Operator{"*", kLikeOperands, PyNumber_Multiply, OnIntegers<Multiply>,
             Apply<double, std::multiplies<>>},
    Operator{"/", kAlwaysFloat, PyNumber_TrueDivide, nullptr, DivideFloats},
    Operator{"//", kLikeOperands, PyNumber_FloorDivide, OnIntegers<FloorDivide<false>>, nullptr},
    Operator{"%", kLikeOperands, PyNumber_Remainder, OnIntegers<FloorDivide<true>>, nullptr},
    Operator{"**", kLikeOperands, PowerOfObjects, OnIntegers<Power>, nullptr},
    Operator{"<<", kLikeOperands, PyNumber_Lshift, OnIntegers<ShiftLeft>, nullptr},
    Operator{">>", kLikeOperands, PyNumber_Rshift, OnIntegers<ShiftRight>, nullptr},
    Operator{"&", kBitwise, PyNumber_And, Apply<int64_t, std::bit_and<>>, nullptr},
    Operator{"|", kBitwise, PyNumber_Or, Apply<int64_t, std::bit_or<>>, nullptr},
    Operator{"^", kBitwise, PyNumber_Xor, Apply<int64_t, std::bit_xor<>>, nullptr},
};

// The tracer passes zero as a unary operator's second operand.
const std::array kUnary{
    Operator{"+", kLikeOperands, Unary<PyNumber_Positive>, OnIntegers<Add>, nullptr},
    Operator{"-", kLikeOperands, Unary<PyNumber_Negative>, OnIntegers<Negate>, nullptr},
    Operator{"~", kLikeOperands, Unary<PyNumber_Invert>, nullptr, nullptr},
    Operator{"bool", kTruth, Truth<PyObject_IsTrue>, Apply<int64_t, std::not_equal_to<>>, nullptr},
    Operator{"not", kNegatedTruth, Truth<PyObject_Not>, Apply<int64_t, std::equal_to<>>, nullptr},
    Operator{"!", kNegatedTruth, Truth<PyObject_Not>, Apply<int64_t, std::equal_to<>>, nullptr},
};

const std::array kRelations{
    Operator{"is", kIdentity, IsSameObject<true>, nullptr, nullptr},
    Operator{"is not", kIdentity, IsSameObject<false>, nullptr, nullptr},
    Operator{"in", kMembership, IsMemberOf<true>, nullptr, nullptr},
    Operator{"not in", kMembership, IsMemberOf<false>, nullptr, nullptr},
};

const Operator* Find(const auto& table, std::string_view symbol) {
  const auto found = std::find_if(table.begin(), table.end(),
                                  [&](const Operator& entry) { return entry.symbol == symbol; });
  return found == table.end() ? nullptr : &*found;
}

}  // namespace

const Operator* FindBinaryOperator(std::string_view symbol) { return Find(kBinary, symbol); }

const Operator* FindUnaryOperator(std::string_view symbol) { return Find(kUnary, symbol); }

const Operator* FindRelation(std::string_view symbol) { return Find(kRelations, symbol); }

bool IntegerToFloat(uintptr_t integer, uintptr_t /*unused*/, uintptr_t* result) {
  constexpr int64_t kExact = int64_t{1} << 53;
  const auto value = static_cast<int64_t>(integer);
  *result = std::bit_cast<uintptr_t>(static_cast<double>(value));
  return value >= -kExact && value <= kExact;
}

}  // namespace sotguard
