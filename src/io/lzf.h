#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace lanewise::detail {

struct LzfProgress {
  std::size_t read = 0;
  std::size_t written = 0;
};

// Decodes LZF, the compression of PCD files, up to the first token that is cut short, refers to
// before the start, or overflows `out`. The stream was valid if all of `in` was read. The first
// `start` bytes of `out` hold earlier output, and they count as written.
inline LzfProgress lzf_decode(std::span<const std::uint8_t> in, std::span<std::uint8_t> out,
                              std::size_t start) {
  LzfProgress done{.written = start};
  while (done.read < in.size()) {
    const std::span<const std::uint8_t> token = in.subspan(done.read);
    const std::size_t room = out.size() - done.written;
    std::uint8_t* const next = out.data() + done.written;
    const std::size_t kind = token[0] >> 5U;
    const std::size_t low_bits = token[0] & 31U;

    if (kind == 0) {  // The token is a run of literal bytes.
      const std::size_t length = low_bits + 1;
      if (length >= token.size() || length > room) break;
      std::memcpy(next, &token[1], length);
      done.read += length + 1;
      done.written += length;
      continue;
    }

    // The token repeats earlier output. The longest kind has a further byte of length.
    const std::size_t token_size = kind == 7 ? 3 : 2;
    if (token_size > token.size()) break;
    const std::size_t length = kind + 2 + (kind == 7 ? token[1] : 0);
    const std::size_t distance = (low_bits << 8U) + token[token_size - 1] + 1;
    if (distance > done.written || length > room) break;
    const std::uint8_t* const earlier = next - distance;
    // The copy goes byte by byte, since a repeat may run into its own output.
    for (std::size_t i = 0; i < length; ++i) next[i] = earlier[i];
    done.read += token_size;
    done.written += length;
  }
  return done;
}

}  // namespace lanewise::detail
