#pragma once

// ICPU_RUN_KF and ACLRT_LAUNCH_KERNEL expand to the launcher in this header.

#include <cstddef>
#include <functional>
#include <tuple>
#include <type_traits>
#include <vector>

#include "acl/acl.h"
#include "lanewise/ascendc/qualifiers.h"

namespace lanewise::ascendc::detail {

LANEWISE_ASCENDC_API void* gm_allocate(std::size_t bytes);
LANEWISE_ASCENDC_API void gm_free(void* block);
LANEWISE_ASCENDC_API void set_cube_mode(bool cube_only);
LANEWISE_ASCENDC_API void set_tiling_key(std::uint64_t key);

struct Argument {
  const void* pointer;
  const char* name;
};

// Every block of a launch calls `body`.
struct Kernel {
  const char* name;
  Site site;
  std::int64_t blocks;
  std::function<void()> body;
  std::vector<Argument> arguments;  // These are the pointers among its arguments.
};

// This is the value of ICPU_RUN_KF. If it is a failure and is never converted, the program does not
// exit with status 0.
struct LANEWISE_ASCENDC_API Status {
  operator aclError() const;

  aclError code;
  std::uint64_t launch;
};

LANEWISE_ASCENDC_API Status run_now(const Kernel& kernel);
LANEWISE_ASCENDC_API aclError run_on_stream(const Kernel& kernel, aclrtStream stream);

// Converts a launch argument to the kernel's parameter type. Host programs pass any type of pointer
// for GM_ADDR, and pass a pointer where the kernel takes a struct by value.
template <class Parameter, class Argument>
Parameter convert(Argument argument) {
  if constexpr (std::is_pointer_v<Argument> && std::is_pointer_v<Parameter>) {
    return static_cast<Parameter>(const_cast<void*>(static_cast<const void*>(argument)));
  } else if constexpr (std::is_pointer_v<Argument> && std::is_class_v<Parameter>) {
    return *static_cast<const Parameter*>(argument);
  } else {
    return argument;
  }
}

template <class... Parameters>
class Launcher {
 public:
  Launcher(void (*entry)(Parameters...), const char* name, LANEWISE_SITE)
      : entry_(entry), name_(name), site_(site) {}

  template <class... Arguments>
  Status run(std::int64_t blocks, Arguments... arguments) const {
    return run_now(bind(blocks, arguments...));
  }

  template <class... Arguments>
  std::uint32_t operator()(std::int64_t blocks, aclrtStream stream, Arguments... arguments) const {
    return static_cast<std::uint32_t>(run_on_stream(bind(blocks, arguments...), stream));
  }

 private:
  // The arguments are copied now, as they are for an NPU.
  template <class... Arguments>
  Kernel bind(std::int64_t blocks, Arguments... arguments) const {
    static_assert(sizeof...(Arguments) == sizeof...(Parameters),
                  "the launch and the kernel differ in their number of arguments");
    const std::tuple<std::decay_t<Parameters>...> values{
        convert<std::decay_t<Parameters>>(arguments)...};
    Kernel kernel{
        name_, site_, blocks, [entry = entry_, values] { std::apply(entry, values); }, {}};
    (note(kernel, arguments), ...);
    return kernel;
  }

  template <class Value>
  static void note(Kernel& kernel, [[maybe_unused]] Value value) {
    if constexpr (std::is_pointer_v<Value>) kernel.arguments.push_back({value, "an argument"});
  }

  void (*entry_)(Parameters...);
  const char* name_;
  Site site_;
};

// A host compiler cannot parse a launch with three chevrons, so the build rewrites it as
// `entry | Chevrons(blocks, l2ctrl, stream)(arguments...)`.
struct Chevrons {
  template <class... Arguments>
  struct Bound {
    template <class... Parameters>
    friend void operator|(void (*entry)(Parameters...), const Bound& bound) {
      const Launcher<Parameters...> launcher(entry, "a kernel", bound.site);
      std::apply([&](auto... each) { launcher(bound.blocks, bound.stream, each...); },
                 bound.values);
    }

    std::int64_t blocks;
    aclrtStream stream;
    Site site;
    std::tuple<Arguments...> values;
  };

  explicit Chevrons(std::int64_t count, const void* /*l2ctrl*/ = nullptr, aclrtStream on = nullptr,
                    LANEWISE_SITE)
      : blocks(count), stream(on), where(site) {}

  template <class... Arguments>
  Bound<Arguments...> operator()(Arguments... arguments) const {
    return {blocks, stream, where, std::tuple<Arguments...>(arguments...)};
  }

  std::int64_t blocks;
  aclrtStream stream;
  Site where;
};

}  // namespace lanewise::ascendc::detail

/// ACLRT_LAUNCH_KERNEL(entry)(blockDim, stream, arguments...) queues a kernel. A mistake in the
/// kernel is returned by the next call that waits for the stream.
#define ACLRT_LAUNCH_KERNEL(entry) ::lanewise::ascendc::detail::Launcher(::entry, #entry)
