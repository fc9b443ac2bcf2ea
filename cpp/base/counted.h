// Shared ownership under the GIL, without std::shared_ptr's atomic operations.
#pragma once

#include <cstddef>
#include <utility>

namespace sotguard {

struct Counted {
  size_t owners = 0;
};

template <typename T>
class Rc {
 public:
  Rc() = default;
  explicit Rc(T* object) : object_(object) {
    if (object_ != nullptr) ++object_->owners;
  }
  Rc(const Rc& other) : Rc(other.object_) {}
  Rc(Rc&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  // The old object goes last, since its destructor may run Python code.
  Rc& operator=(Rc other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Rc() {
    if (object_ != nullptr && --object_->owners == 0) Delete(object_);
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Rc&) const = default;

 private:
  [[gnu::noinline]] static void Delete(T* object) { delete object; }

  T* object_ = nullptr;
};

template <typename T, typename... Args>
Rc<T> MakeRc(Args&&... args) {
  return Rc<T>(new T(std::forward<Args>(args)...));
}

}  // namespace sotguard
