#include "callers.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <sstream>
#include <string_view>

namespace lanewise::ascendc::detail {
namespace {

const link_map* object_of(void* address) {
  Dl_info info;
  link_map* object = nullptr;
  const int found = dladdr1(address, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  return found != 0 ? object : nullptr;
}

std::string quoted_path(const link_map& object) {
  if (*object.l_name == '\0') return "/proc/" + std::to_string(getpid()) + "/exe";
  std::string text = "'";
  for (const char c : std::string_view(object.l_name))
    text += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return text + "'";
}

// Returns a line for each frame, inlined ones too. An unknown one has the number 0.
std::vector<Line> resolve(const Stack& stack) {
  std::vector<Line> lines;
  for (auto frame = stack.begin(); frame != stack.end();) {
    const link_map* object = object_of(*frame);
    if (object == nullptr) break;
    std::ostringstream command;
    command << "addr2line 2>/dev/null -i -e " << quoted_path(*object) << std::hex;
    // A frame holds the address after its call.
    for (; frame != stack.end() && object_of(*frame) == object; ++frame)
      command << ' ' << reinterpret_cast<std::uintptr_t>(*frame) - object->l_addr - 1;
    // NOLINTNEXTLINE(bugprone-command-processor): the only text in it is a quoted path.
    std::FILE* output = popen(command.str().c_str(), "re");
    if (output == nullptr) break;
    for (char text[4096]; std::fgets(text, sizeof(text), output) != nullptr;) {
      const std::string_view place = text;
      const std::size_t colon = std::min(place.rfind(':'), place.size() - 1);
      lines.push_back({std::string(place.substr(0, colon)), std::atoi(text + colon + 1)});
    }
    pclose(output);
  }
  return lines;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_outside_kernel(const Line& line) {
  return line.line == 0 || line.file.find("/include/c++/") != std::string::npos ||
         line.file.find("/lanewise/ascendc/launch.h") != std::string::npos ||
         line.file.find("/lanewise/ascendc/module.h") != std::string::npos;
}

}  // namespace

// The last two frames are the C library's start of the thread.
Stack capture_stack() {
  Stack stack(64);
  stack.resize(std::max(backtrace(stack.data(), static_cast<int>(stack.size())) - 2, 0));
  return stack;
}

std::vector<Line> find_callers(const Stack& stack, const Call& call) {
  // A program may launch a kernel with a warning thousands of times.
  static auto* const known = new std::map<Stack, std::vector<Line>>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = known->try_emplace(stack);
  if (is_new) entry->second = resolve(stack);
  const std::vector<Line>& lines = entry->second;
  const auto own = std::find_if(lines.begin(), lines.end(), [&](const Line& line) {
    return line.line != 0 && base_name(line.file) == base_name(call.file);
  });
  if (own == lines.end()) return {};
  return {own + 1, std::find_if(own + 1, lines.end(), is_outside_kernel)};
}

}  // namespace lanewise::ascendc::detail
