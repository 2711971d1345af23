// This file binds the parts of the file formats that need native speed.

#include "bindings/arguments.h"
#include "io/lzf.h"
#include "io/raw_layout.h"
#include "io/spelling.h"
#include "io/table.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace lanewise::python {
namespace {

using detail::Column;
using detail::TableParser;

template <typename Byte>
using Bytes = nb::ndarray<Byte, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Doubles = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;
template <typename Value>
using Matrix = nb::ndarray<Value, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

nb::tuple decode(const Bytes<const std::uint8_t>& in, const Bytes<std::uint8_t>& out,
                 std::size_t start) {
  if (start > out.size()) throw nb::value_error("lzf_decode: start lies beyond the end of out");
  detail::LzfProgress done;
  {
    const ReleasedGil unlocked;
    done = detail::lzf_decode({in.data(), in.size()}, {out.data(), out.size()}, start);
  }
  return nb::make_tuple(done.read, done.written);
}

void make_parser(TableParser* parser, char separator, std::size_t width,
                 const std::vector<std::size_t>& chosen, std::string_view kinds,
                 std::vector<bool> lists, std::vector<std::string> absent) {
  if (std::ranges::any_of(chosen, [&](std::size_t column) { return column >= width; })) {
    throw nb::value_error("TableParser: a chosen column lies beyond the width");
  }
  if (kinds.size() != chosen.size()) throw nb::value_error("TableParser: each column needs a kind");
  new (parser) TableParser();
  parser->separator = separator;
  parser->width = width;
  parser->columns.resize(chosen.size());
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    parser->columns[i].position = chosen[i];
    parser->columns[i].kind = kinds[i];
  }
  parser->lists = std::move(lists);
  parser->absent = std::move(absent);
}

nb::tuple parse(TableParser& parser, const nb::bytes& text, std::size_t start,
                const Matrix<double>& out, const Matrix<std::uint64_t>& exact) {
  if (out.shape(1) != parser.columns.size() || exact.size() != out.size()) {
    throw nb::value_error("TableParser: out and exact need one column for each that is chosen");
  }
  const std::string_view lines(text.c_str(), text.size());
  TableParser::Stop stop;
  {
    const ReleasedGil unlocked;
    stop = parser.parse(lines, start, out.data(), exact.data(), out.shape(0));
  }
  return nb::make_tuple(stop.offset, stop.rows, stop.cells, stop.column, stop.cell, stop.words);
}

// A column holds floats, or cells that are already text.
nb::bytes join_rows(const std::vector<std::variant<Doubles, std::vector<std::string>>>& columns) {
  const auto size = [](const auto& cells) { return cells.size(); };
  std::size_t rows = std::visit(size, columns.at(0));
  for (const auto& column : columns) rows = std::min(rows, std::visit(size, column));
  std::string text;
  for (std::size_t row = 0; row < rows; ++row) {
    for (const auto& column : columns) {
      if (const auto* floats = std::get_if<0>(&column)) {
        detail::append_float(text, floats->data()[row]);
      } else {
        text += std::get<1>(column)[row];
      }
      text += ',';
    }
    text.back() = '\n';
  }
  return nb::bytes(text.data(), text.size());
}

}  // namespace

void bind_formats(nb::module_& module) {
  module.def("lzf_decode", decode, nb::arg("packed"), nb::arg("out").noconvert(),
             nb::arg("start") = 0);
  module.def("implausible", [](const Doubles& values, double largest) {
    return detail::implausible({values.data(), values.size()}, largest);
  });
  module.def("row_period", [](const Doubles& values) {
    return detail::row_period({values.data(), values.size()});
  });
  module.def("join_rows", join_rows);
  module.def("to_number", detail::to_number);
  module.def("is_row", detail::is_row);
  module.def("split_cells", [](std::string_view line, char separator) {
    std::vector<std::string_view> cells;
    detail::split_cells(line, separator, cells);
    return cells;
  });
  nb::class_<Column>(module, "TableColumn")
      .def_ro("low", &Column::low)
      .def_ro("high", &Column::high)
      .def_ro("gaps", &Column::gaps)
      .def_ro("pointed", &Column::pointed)
      .def_ro("fractions", &Column::fractions)
      .def_ro("rounded", &Column::rounded)
      .def_ro("word", &Column::word);
  nb::class_<TableParser>(module, "TableParser")
      .def("__init__", make_parser)
      .def("parse", parse, nb::arg("text"), nb::arg("start"), nb::arg("out").noconvert(),
           nb::arg("exact").noconvert())
      .def_ro("columns", &TableParser::columns)
      .def_rw("line", &TableParser::line)
      .def_ro("mark", &TableParser::mark)
      .def_ro("missing", &TableParser::missing)
      .def_ro("first_missing_line", &TableParser::first_missing_line)
      .def_ro("unsettled_line", &TableParser::unsettled_line)
      .def_ro("unsettled_cell", &TableParser::unsettled_cell)
      .def_ro("last_line", &TableParser::last_line)
      .def_ro("last_row", &TableParser::last_row);
}

}  // namespace lanewise::python
