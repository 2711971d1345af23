#include "core/file_mappings.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace lanewise::detail {

std::optional<TensorView> FileMappings::in_file(const TensorView& view, bool written) {
  if (!view.mapped() || view.size() == 0) return std::nullopt;
  const auto address = reinterpret_cast<std::uintptr_t>(view.data());
  // The lines ascend, and each is: begin-end permissions offset device inode path.
  for (std::string line; read_up_to_ <= address && std::getline(list_, line);) {
    std::uintptr_t begin = 0;
    std::uintptr_t offset = 0;
    char sharing = 0;
    int device = 0;
    int path = 0;
    std::sscanf(line.c_str(), "%" SCNxPTR "-%" SCNxPTR " %*3c%c %" SCNxPTR " %n%*s %*s%n", &begin,
                &read_up_to_, &sharing, &offset, &device, &path);
    std::string file = line.substr(device, path - device);
    if (file.ends_with(" 0")) continue;
    mappings_.push_back({begin, read_up_to_, offset, std::move(file), sharing == 's'});
  }

  const auto found = std::ranges::upper_bound(mappings_, address, {}, &Mapping::end);
  if (found == mappings_.end() || found->begin > address || (written && !found->shared)) {
    return std::nullopt;
  }
  const std::uintptr_t number = std::ranges::find(files_, found->file) - files_.begin();
  if (number == files_.size()) files_.push_back(found->file);
  // Each file gets 64 TiB of addresses.
  const std::uintptr_t place = ((number + 1) << 46) + found->offset + (address - found->begin);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return TensorView::from_byte_strides(reinterpret_cast<void*>(place), view.dtype(), view.shape(),
                                       view.byte_strides());
}

}  // namespace lanewise::detail
