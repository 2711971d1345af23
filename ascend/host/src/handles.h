#pragma once

#include <unordered_map>
#include <utility>

#include "status.h"

namespace lanewise::ascend {

// Returns a serial number in the form of a pointer. Numbers are never reused, so a destroyed handle
// is never mistaken for a newer one.
void* new_handle();
bool is_handle(const void* pointer);

// Maps handles to the live objects of one kind, such as tensors or streams.
template <class Object>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  void* add(Object object) {
    void* const handle = new_handle();
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  Object& at(Name name, const void* handle) {
    check_not_null(name, handle);
    const auto found = objects_.find(handle);
    if (found == objects_.end()) {
      fail(ACL_ERROR_INVALID_RESOURCE_HANDLE, name, " is no live ", kind_,
           ": it was destroyed, or this process never created it");
    }
    return found->second;
  }

  Object take(Name name, const void* handle) {
    Object object = std::move(at(name, handle));
    objects_.erase(handle);
    return object;
  }

  std::unordered_map<const void*, Object>& all() { return objects_; }

 private:
  const char* kind_;
  std::unordered_map<const void*, Object> objects_;
};

}  // namespace lanewise::ascend
