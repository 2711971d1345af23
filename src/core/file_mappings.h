#pragma once

// Two mappings of one file show the same bytes at different addresses.

#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "lanewise/tensor.h"

namespace lanewise::detail {

// Reads the kernel's list of this process's mappings, as far as it is asked. That takes tens of
// microseconds, so it is only for views that are marked as mapped().
class FileMappings {
 public:
  // Returns the view with an address that depends only on its file and its place there, and that
  // must not be accessed. There is no result for other memory, nor for a `written` view of a
  // copy-on-write mapping, whose writes never reach the file.
  std::optional<TensorView> in_file(const TensorView& view, bool written);

 private:
  struct Mapping {
    std::uintptr_t begin;
    std::uintptr_t end;
    std::uintptr_t offset;
    std::string file;  // This is the device and the inode.
    bool shared;
  };

  std::ifstream list_{"/proc/self/maps"};
  std::uintptr_t read_up_to_ = 0;
  std::vector<Mapping> mappings_;
  std::vector<std::string> files_;
};

}  // namespace lanewise::detail
