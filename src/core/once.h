#pragma once

#include <atomic>
#include <memory>

namespace lanewise::detail {

// Holds a value that is made on first use and never destroyed, so that it can be used during exit.
// It stands in for a function-local static, whose lock would hang a child forked during the
// initialisation. Racing threads may each make a value; one is kept.
template <class T>
class Once {
 public:
  template <class Make>
  T& get(const Make& make) {
    T* value = value_.load(std::memory_order_acquire);
    if (value != nullptr) return *value;
    std::unique_ptr<T> made(new T(make()));
    return value_.compare_exchange_strong(value, made.get()) ? *made.release() : *value;
  }

  // The next get() makes a new value.
  void abandon() { value_.store(nullptr); }

 private:
  std::atomic<T*> value_{nullptr};
};

}  // namespace lanewise::detail
