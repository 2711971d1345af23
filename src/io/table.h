#pragma once

// This is the one parser of text clouds: tables, and the ASCII data of PCD and PLY files.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise::detail {

inline constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

inline bool is_blank(char c) { return static_cast<unsigned char>(c) <= ' '; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// Returns what follows a leading run of `characters`.
inline std::string_view after(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.size(), text.find_first_not_of(characters)));
}

// Reads the usual cell, of at most 15 digits and no exponent. Its digits and its power of ten are
// both exact doubles, so their quotient is correctly rounded.
inline bool read_short_number(std::string_view cell, double& value) {
  static constexpr std::array<double, 16> kPowers = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                     1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  const bool negative = cell.starts_with('-');
  cell.remove_prefix(negative ? 1 : 0);
  if (cell.empty() || cell.size() > 15 || !is_digit(cell[0])) return false;
  std::int64_t digits = 0;
  std::size_t at = 0;
  for (; at < cell.size() && is_digit(cell[at]); ++at) digits = 10 * digits + (cell[at] - '0');
  if (at < cell.size() && cell[at] == '.') ++at;
  const std::size_t decimals = cell.size() - at;
  for (; at < cell.size() && is_digit(cell[at]); ++at) digits = 10 * digits + (cell[at] - '0');
  value = std::copysign(static_cast<double>(digits) / kPowers[decimals], negative ? -1.0 : 1.0);
  return at == cell.size();
}

// Returns the correctly rounded value of a cell with a decimal point.
inline std::optional<double> to_number(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  const char* const last = cell.data() + cell.size();
  double value = 0;
  const auto [end, error] = std::from_chars(cell.data(), last, value);
  if (end == last && error == std::errc()) return value;
  long double wide = 0;  // A value beyond the range of double becomes zero or an infinity.
  if (end == last && std::from_chars(cell.data(), last, wide).ec == std::errc()) {
    return static_cast<double>(wide);
  }
  // Windows writes NaN in these ways.
  for (const std::string_view nan : {"1.#QNAN", "1.#IND", "1.#qnan", "1.#ind"}) {
    if (after(cell, "-").starts_with(nan)) return kNotANumber;
  }
  return std::nullopt;
}

// Gives the cells of a line without quotes or padding. If the separator is a space, every run of
// blanks separates cells.
inline void split_cells(std::string_view line, char separator,
                        std::vector<std::string_view>& cells) {
  const auto separates = [&](char c) { return separator == ' ' ? is_blank(c) : c == separator; };
  cells.clear();
  for (std::size_t at = 0; at <= line.size(); ++at) {
    while (at < line.size() && is_blank(line[at]) && (separator == ' ' || !separates(line[at]))) {
      ++at;
    }
    if (separator == ' ' && at == line.size()) break;
    const std::size_t start = at;
    // A doubled quote closes one quoted stretch and opens the next.
    while (at < line.size() && line[at] == '"') {
      at = std::min(line.size() - 1, line.find('"', at + 1)) + 1;
    }
    while (at < line.size() && !separates(line[at])) ++at;
    std::string_view cell = trimmed(line.substr(start, at - start));
    const bool quoted = cell.size() > 1 && cell.front() == '"' && cell.back() == '"';
    if (quoted) cell = trimmed(cell.substr(1, cell.size() - 2));
    cells.emplace_back(cell.data(), cell.size());
  }
}

// Returns whether a line is neither empty nor a comment.
inline bool is_row(std::string_view line) {
  line = trimmed(line);
  if (!line.starts_with('#')) {
    const auto empty = [](char c) {
      return is_blank(c) || c == ',' || c == ';' || c == '|' || c == '"';
    };
    return !line.starts_with('%') && !line.starts_with("//") && !line.starts_with("```") &&
           !std::ranges::all_of(line, empty);
  }
  // A spreadsheet's #N/A, #DIV/0! or #### in the first column is a cell.
  const std::string_view code = after(line.substr(1), "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
  const std::string_view rest = after(after(line, "#"), " ");
  const std::string_view next = after(after(rest, ",;\t "), "-");
  return line.starts_with("#N/A") || line.starts_with("#NAME?") ||
         (code.starts_with('!') && code.size() + 1 < line.size()) ||
         (rest.find_first_of(",;\t") == 0 && !next.empty() && is_digit(next[0]));
}

// Returns whether float32 would move a value by more than 0.001. Text that is only a short print of
// a float32 loses nothing.
inline bool float32_loses(double value) {
  if (!(std::abs(value) > 32768 && std::isfinite(value))) return false;
  if (std::abs(value) > std::numeric_limits<float>::max()) return true;
  const double stored = static_cast<float>(value);
  if (std::abs(stored - value) <= 1e-3) return false;
  for (int digits = 9; digits > 0; --digits) {
    std::array<char, 32> text{};
    char* const first = text.data();
    const auto printed =
        std::to_chars(first, first + text.size(), stored, std::chars_format::general, digits);
    if (to_number({first, printed.ptr}) == value) return false;
  }
  return true;
}

// A column to parse, and what its cells have shown so far.
struct Column {
  static constexpr char kFloat = 'f';
  static constexpr char kSingle = 's';  // This is a float that is checked against float32.
  static constexpr char kNumber = 'n';  // Its integers are also given exactly.
  static constexpr char kAny = 'a';     // This is a number, but a word is noted and not refused.
  static constexpr char kWord = 'w';

  std::size_t position = 0;
  char kind = kFloat;

  std::int64_t low = 0;  // The two bounds cover the whole numbers, and zero.
  std::uint64_t high = 0;
  bool gaps = false;       // A value is missing or NaN.
  bool pointed = false;    // A number is not spelled as an integer.
  bool fractions = false;  // A number is not a whole one.
  bool rounded = false;    // A number needs more than float32.
  std::string word;        // This is the first cell that no dtype holds.
};

// Parses a table that arrives in blocks of whole lines.
struct TableParser {
  // Says where a call stopped. If a line was at fault, `cells` is how many it has, and otherwise
  // -1.
  struct Stop {
    std::size_t offset = 0;
    std::size_t rows = 0;
    std::int64_t cells = -1;
    std::int64_t column = -1;  // If the fault is a `cell` that is not a number, this is its column.
    std::string_view cell;
    std::vector<std::string_view> words;  // These are the cells of the kWord columns, row by row.
  };

  char separator = ' ';
  std::size_t width = 0;        // Rows are only counted if this is 0.
  std::vector<Column> columns;  // Each position is less than `width`.
  // This marks PLY's list properties, which are a length and then that many cells.
  std::vector<bool> lists;
  std::vector<std::string> absent;  // These words, in lower case, mean a missing value.

  std::int64_t line = 1;
  char mark = ' ';  // This is the decimal mark, once a number has shown it.
  std::int64_t missing = 0;
  std::int64_t first_missing_line = 0;
  std::int64_t unsettled_line = 0;  // It is set while every comma could also mark thousands.
  std::string unsettled_cell;
  std::int64_t last_line = 0;
  std::string last_row;

  // Writes the columns of up to `rows` rows, and stops before a line that does not fit. A whole
  // number of a kNumber or kAny column also goes to the same place in `exact`.
  Stop parse(std::string_view text, std::size_t offset, double* out, std::uint64_t* exact,
             std::size_t rows) {
    Stop stop;
    std::vector<std::string_view> cells;
    std::string_view last;
    for (stop.offset = offset; stop.offset < text.size() && stop.rows < rows; ++line) {
      const std::size_t end = std::min(text.size(), text.find('\n', stop.offset));
      if (const auto row = text.substr(stop.offset, end - stop.offset); is_row(row)) {
        if (width > 0) split_cells(row, separator, cells);
        const std::size_t first = stop.rows * columns.size();
        const std::size_t words = stop.words.size();
        if (!parse_row(cells, out + first, exact + first, stop)) {
          stop.words.resize(words);
          stop.cells = std::ssize(cells);
          break;
        }
        last = row;
        last_line = line;
        ++stop.rows;
      }
      stop.offset = end + 1;
    }
    if (!last.empty()) last_row = last;
    return stop;
  }

 private:
  bool parse_row(std::vector<std::string_view>& cells, double* out, std::uint64_t* exact,
                 Stop& stop) {
    auto cell = cells.begin();
    for (const bool is_list : lists) {
      if (cell == cells.end()) return false;
      const double length = is_list ? to_number(*cell).value_or(-1) : 0;
      if (!(length >= 0 && length < static_cast<double>(cells.end() - cell))) return false;
      cell = is_list ? cells.erase(cell, cell + 1 + static_cast<std::ptrdiff_t>(length)) : cell + 1;
    }
    while (cells.size() > width && cells.back().empty()) cells.pop_back();
    if (cells.size() != width) return false;
    // The coordinates come first, so a repeated header is at fault before its words are noted.
    std::int64_t gaps = 0;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      Column& column = columns[i];
      const std::string_view text = cells[column.position];
      if (column.kind == Column::kWord) {
        out[i] = kNotANumber;
        stop.words.push_back(text);
        continue;
      }
      const bool counted = column.kind == Column::kNumber || column.kind == Column::kAny;
      if (counted && integer(text, column, out[i], exact[i])) continue;
      if ((mark == '.' && read_short_number(text, out[i])) || number(text, out[i])) {
        if (counted) note(out[i], column, exact[i]);
        if (column.kind == Column::kSingle && !column.rounded) {
          column.rounded = float32_loses(out[i]);
        }
        continue;
      }
      out[i] = kNotANumber;
      if (is_absent(text)) {
        column.gaps = true;
        ++gaps;
      } else if (column.kind != Column::kAny) {
        stop.column = static_cast<std::int64_t>(column.position);
        stop.cell = text;
        return false;
      } else if (column.word.empty()) {
        column.word = text;
      }
    }
    if (missing == 0) first_missing_line = line;
    missing += gaps;
    return true;
  }

  // Reads a cell that is spelled as an integer of at most 64 bits.
  static bool integer(std::string_view cell, Column& column, double& out, std::uint64_t& exact) {
    const bool negative = cell.starts_with('-');
    const char* const last = cell.data() + cell.size();
    std::uint64_t size = 0;
    const auto [end, error] =
        std::from_chars(cell.data() + (negative || cell.starts_with('+') ? 1 : 0), last, size);
    if (error == std::errc::invalid_argument) return false;
    if (end != last) {  // Zeros behind a decimal mark must not cost a large integer its digits.
      const bool zeros = (*end == '.' || *end == ',') && after({end + 1, last}, "0").empty();
      if (!zeros || error != std::errc() || size <= std::uint64_t{1} << 53) return false;
    }
    if (error != std::errc() || (negative && size > std::uint64_t{1} << 63)) {
      if (column.word.empty() && end == last) column.word = cell;
      return false;
    }
    out = negative ? -static_cast<double>(size) : static_cast<double>(size);
    exact = negative ? 0 - size : size;
    if (negative) column.low = std::min(column.low, static_cast<std::int64_t>(exact));
    if (!negative) column.high = std::max(column.high, size);
    return true;
  }

  // Notes a number that has a decimal mark or an exponent, or is not finite.
  static void note(double value, Column& column, std::uint64_t& exact) {
    (std::isnan(value) ? column.gaps : column.pointed) = true;
    if (std::abs(value) <= 0x1p53 && value == std::trunc(value)) {
      const auto whole = static_cast<std::int64_t>(value);
      exact = static_cast<std::uint64_t>(whole);
      column.low = std::min(column.low, whole);
      if (whole > 0) column.high = std::max(column.high, exact);
    } else if (!std::isnan(value)) {
      column.fractions = true;
    }
  }

  bool is_absent(std::string_view cell) const {
    const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; };
    return std::ranges::any_of(
        absent, [&](const std::string& word) { return std::ranges::equal(cell, word, {}, lower); });
  }

  // The first number with a decimal mark settles the mark for the whole table.
  bool number(std::string_view cell, double& out) {
    const auto read = [&](std::string_view text) {
      if (read_short_number(text, out)) return true;
      const std::optional<double> value = to_number(text);
      out = value.value_or(0);
      return value.has_value();
    };
    const std::size_t at = mark == '.' ? std::string_view::npos : cell.find_first_of(".,");
    if (at == std::string_view::npos) return read(cell);
    if (mark == ',' && cell[at] == '.') return false;
    std::string pointed(cell);
    pointed[at] = '.';
    if (!read(pointed)) return false;
    if (mark == ' ') {
      mark = cell[at];
      unsettled_line = line;
      unsettled_cell = cell;
    }
    // Spreadsheets write semicolons exactly where the comma is the decimal mark.
    const std::string_view whole = after(cell.substr(0, at), "+-");
    const bool grouped = mark == ',' && separator != ';' && !whole.empty() && whole.size() <= 3 &&
                         whole[0] != '0' && cell.size() == at + 4 &&
                         std::ranges::all_of(cell.substr(at + 1), is_digit);
    if (!grouped) unsettled_line = 0;
    return true;
  }
};

}  // namespace lanewise::detail
