#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lanewise/compare.h"
#include "lanewise/context.h"
#include "lanewise/scalar.h"
#include "lanewise/tensor.h"

namespace lanewise {

namespace detail {
struct Graph;
struct Program;
}  // namespace detail

/// `round` rounds ties to even. `reciprocal`, `sqrt`, `exp` and `log` need floats.
enum class UnaryOp : std::uint8_t {
  negative,
  abs,
  reciprocal,
  sqrt,
  exp,
  log,
  floor,
  ceil,
  round,
  logical_not,
};

/// `divide` needs floats. `minimum` and `maximum` propagate NaN, and order -0 below +0.
enum class BinaryOp : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  minimum,
  maximum,
  logical_and,
  logical_or,
  logical_xor,
};

/// Builds an element-wise formula. Arithmetic takes float16, bfloat16, float32, float64 and int32
/// (which wraps), and rounds each result to its dtype. Logic takes masks, and compare() and
/// select() take every real dtype. Operands must have one dtype: nothing is cast implicitly.
class LANEWISE_API Formula {
 public:
  /// Stands for a tensor. It can be used only with the formula that made it.
  class Value {
   public:
    /// A packed mask has the dtype uint8.
    DType dtype() const noexcept { return packed_ ? DType::uint8 : dtype_; }
    bool packed() const noexcept { return packed_; }

   private:
    friend struct detail::Graph;
    Value(std::uint64_t graph, std::int32_t node, DType dtype, bool packed)
        : graph_(graph), node_(node), dtype_(dtype), packed_(packed) {}

    std::uint64_t graph_;
    std::int32_t node_;
    DType dtype_;
    bool packed_;
  };

  Formula();
  ~Formula();
  Formula(const Formula&) = delete;
  Formula& operator=(const Formula&) = delete;

  /// Declares the kernel's next tensor argument. Error messages call it `name`.
  Value input(DType dtype, const std::string& name = "");
  /// Declares the next tensor argument as a packed mask, in the format of MaskMode::bit.
  Value packed_input(const std::string& name = "");
  /// Declares the kernel's next scalar argument, which each call converts as constant() does.
  Value scalar(DType dtype, const std::string& name = "");
  /// Rounds `value` to a floating dtype. If it is outside that dtype's normal range, an operation
  /// takes it in a wider dtype and rounds only its result. A kernel that would select, cast or
  /// return it as an infinity is refused. An integer dtype must hold it exactly.
  Value constant(Scalar value, DType dtype);

  Value apply(UnaryOp op, Value x);
  Value apply(BinaryOp op, Value a, Value b);
  Value compare(Value a, Value b, CompareOp op);
  /// Gives `a` where the condition holds and `b` elsewhere. The condition is bool or packed.
  Value select(Value condition, Value a, Value b);
  /// Converts between the dtypes of arithmetic, the 8- and 16-bit integers and bool. A cast from
  /// float to integer truncates and saturates, and NaN gives 0. A cast between integers wraps, and
  /// one to bool is `x != 0`.
  Value cast(Value x, DType dtype);
  Value pack_bits(Value mask);
  Value unpack_bits(Value mask);
  /// Also states the number of elements in a row, which a packed mask does not record. `length` is
  /// an int64 scalar() or constant(), and holds for every input and output of the kernel.
  Value unpack_bits(Value mask, Value length);

 private:
  friend struct detail::Graph;
  std::unique_ptr<detail::Graph> graph_;
};

/// A fused kernel is a compiled formula, which computes all its outputs in one pass over memory. It
/// does not depend on shapes or on the Formula, is cheap to copy, and may be called from several
/// threads at once.
///
/// The inputs broadcast together as in NumPy, and every output has that shape. A packed mask never
/// broadcasts along its last axis. Its rows have the length given to unpack_bits(), or else that of
/// the other inputs' rows. With neither, every bit counts as an element and none as padding.
///
/// A large input that is transposed against the output is copied first, since that is faster than
/// reading it in place. The call then needs memory for the copy.
class LANEWISE_API FusedKernel {
 public:
  using List = std::span<const TensorView>;

  /// Error messages start with `name`.
  FusedKernel(const Formula& formula, const std::vector<Formula::Value>& outputs,
              const std::string& name = "fuse");

  std::vector<Tensor> operator()(const std::vector<TensorView>& inputs,
                                 const std::vector<Scalar>& scalars = {},
                                 const Context& context = {}) const;
  /// Writes to `out`. An output may be exactly an input; any other overlap is refused.
  void operator()(const std::vector<TensorView>& inputs, const std::vector<Scalar>& scalars,
                  const std::vector<TensorView>& out, const Context& context = {}) const;

  /// Runs on each position of lists of one length, in one parallel pass. There is a list for each
  /// input, and the result has a list for each output. Python calls it `foreach`, which is a macro
  /// in Qt.
  std::vector<std::vector<Tensor>> for_each(const std::vector<List>& inputs,
                                            const std::vector<Scalar>& scalars = {},
                                            const Context& context = {}) const;
  /// Writes to `out`. An output may be exactly an input at its own position.
  void for_each(const std::vector<List>& inputs, const std::vector<Scalar>& scalars,
                const std::vector<List>& out, const Context& context = {}) const;

 private:
  std::shared_ptr<const detail::Program> program_;
};

}  // namespace lanewise
