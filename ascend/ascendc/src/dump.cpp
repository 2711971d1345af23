// This file prints tensors for DumpTensor and Print.

#include <cstdio>
#include <sstream>

#include "core.h"
#include "device.h"
#include "types.h"

namespace lanewise::ascendc::detail {
namespace {

// Prints one line with one call, so that the lines of several cores do not mix.
template <class Element>
void print(const Core& core, Type type, std::int64_t label, std::int64_t count,
           const Element& element) {
  std::ostringstream text;
  text << join({core.log.step(), " on core ", core.log.step().core});
  if (label >= 0) text << ", desc " << label;
  text << ": " << name_of(type) << " [";
  text.precision(type == Type::float32 ? 9 : 5);
  for (std::int64_t i = 0; i < count; ++i) {
    const Lane lane = element(i);
    text << (i > 0 ? ", " : "");
    if (lane.unwritten != 0) {
      text << '?';
    } else if (is_float(type)) {
      text << decode(type, lane.bits);
    } else if (type == Type::uint64) {
      text << lane.bits;
    } else {
      text << to_integer(type, lane.bits);
    }
  }
  text << "]\n";
  std::fputs(text.str().c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

void dump(const char* name, const Local& tensor, std::int64_t label, std::int64_t count,
          Site site) {
  Core& core = Core::enter(name, site, PIPE_ALL);
  const View view = core.view("the tensor", tensor, 1);
  print(core, tensor.type, label, count, [&](std::int64_t i) { return view.get(i); });
}

void dump(const char* name, const Global& tensor, std::int64_t label, std::int64_t count,
          Site site) {
  Core& core = Core::enter(name, site, PIPE_ALL);
  print(core, tensor.type, label, count, [&](std::int64_t i) {
    Lane lane;
    core.global_memory().peek(core, {"the tensor", tensor, i * tensor.width, tensor.width}, lane);
    return lane;
  });
}

}  // namespace lanewise::ascendc::detail
