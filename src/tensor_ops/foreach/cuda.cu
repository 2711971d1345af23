#include "core/check.h"
#include "cuda/pack.h"
#include "elementwise/cuda_axes.h"
#include "tensor_ops/foreach/backend.h"

namespace lanewise::detail::gpu {
namespace {

// The build keeps division exact and the multiplication apart from the addition.
template <class T, bool kStepwise>
struct Formula {
  using Word = WordOf<T>;

  Wide<T> scalar;

  static LANEWISE_DEVICE Wide<T> step(Wide<T> value) {
    return kStepwise ? value_of<T>(nearest<T>(value)) : value;
  }

  LANEWISE_DEVICE Word operator()(Word x1, Word x2, Word x3) const {
    return nearest<T>(value_of<T>(x1) + step(step(value_of<T>(x2) / value_of<T>(x3)) * scalar));
  }
};

struct Operands {
  std::byte* out;
  const std::byte* x1;
  const std::byte* x2;
  const std::byte* x3;
};

// This kernel takes as many dense tensors as its arguments can describe. Each block of threads
// computes one chunk of one tensor.
template <class Formula>
struct AddcdivList {
  using Word = typename Formula::Word;
  static constexpr int kLanes = kVectorBytes / sizeof(Word);
  static constexpr int kChunk = kThreads * kLanes;
  static constexpr int kCapacity = 72;
  using Vector = Pack<Word, kLanes>;

  int count = 0;
  std::int64_t first_block[kCapacity + 1]{};
  std::int64_t sizes[kCapacity]{};
  Operands tensors[kCapacity]{};
  Formula formulas[kCapacity]{};

  void add(Formula formula, const Operands& operands, std::int64_t size) {
    formulas[count] = formula;
    tensors[count] = operands;
    sizes[count] = size;
    first_block[count + 1] = first_block[count] + ceil_div(size, kChunk);
    ++count;
  }

  LANEWISE_DEVICE int tensor_of(std::int64_t block) const {
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      if (first_block[middle] <= block) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const int tensor = tensor_of(thread.block);
    const auto [out, x1, x2, x3] = tensors[tensor];
    const Formula formula = formulas[tensor];
    const std::int64_t first = (thread.block - first_block[tensor]) * kChunk;
    const std::int64_t end = std::min(first + kChunk, sizes[tensor]);
    if (end - first == kChunk && aligned_for<Vector>(out) && aligned_for<Vector>(x1) &&
        aligned_for<Vector>(x2) && aligned_for<Vector>(x3)) {
      const std::int64_t at = (first + thread.index * kLanes) * sizeof(Word);
      const auto a = load<Vector>(x1 + at);
      const auto b = load<Vector>(x2 + at);
      const auto c = load<Vector>(x3 + at);
      Vector y{};
      LANEWISE_UNROLL
      for (int i = 0; i < kLanes; ++i) y.fill(i, formula(a[i], b[i], c[i]));
      store(out + at, y);
      return;
    }
    // All loads come first: the output may be an input, so none could pass a store.
    Word inputs[kLanes][3]{};
    LANEWISE_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (const std::int64_t element = first + i * kThreads + thread.index; element < end) {
        inputs[i][0] = load<Word>(x1 + element * sizeof(Word));
        inputs[i][1] = load<Word>(x2 + element * sizeof(Word));
        inputs[i][2] = load<Word>(x3 + element * sizeof(Word));
      }
    }
    LANEWISE_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (const std::int64_t element = first + i * kThreads + thread.index; element < end) {
        store(out + element * sizeof(Word), formula(inputs[i][0], inputs[i][1], inputs[i][2]));
      }
    }
  }
};

// This kernel takes one tensor of any strides and alignment. Each thread computes one element.
template <class Formula>
struct AddcdivStrided {
  using Word = typename Formula::Word;

  Formula formula;
  Operands operands;
  std::int64_t size;
  Axes<4> axes;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    if (thread.in_grid() >= size) return;
    const auto at = axes.locate(thread.in_grid());
    store_anywhere(operands.out + at[0], formula(load_anywhere<Word>(operands.x1 + at[1]),
                                                 load_anywhere<Word>(operands.x2 + at[2]),
                                                 load_anywhere<Word>(operands.x3 + at[3])));
  }
};

// Operands that share a permutation of their axes, as in channels-last order, are dense too.
bool is_dense(const ElementwisePlan& plan, const Problem& problem, int width) {
  if (problem.rank != 1) return problem.rank == 0;
  for (int i = 0; i < 4; ++i) {
    if (plan.strides(problem, i)[0] != width) return false;
    if (Alignment().add(plan.bases(problem)[i]).bytes() < width) return false;
  }
  return true;
}

template <class T, bool kStepwise>
void run(const Queue& queue, const ElementwisePlan& plan, std::span<const double> scalars) {
  using Step = Formula<T, kStepwise>;
  AddcdivList<Step> list;
  const auto flush = [&] {
    launch(queue, list.first_block[list.count], list);
    list.count = 0;
  };
  for (const Problem& problem : plan.problems()) {
    std::byte* const* bases = plan.bases(problem);
    const Operands operands{bases[0], bases[1], bases[2], bases[3]};
    const double scalar = scalar_at(scalars, problem.position);
    const Step step{static_cast<Wide<T>>(std::is_same_v<T, double> ? scalar : to_float32(scalar))};
    if (is_dense(plan, problem, sizeof(T))) {
      list.add(step, operands, problem.size);
      if (list.count == list.kCapacity) flush();
    } else {
      launch(queue, ceil_div(problem.size, kThreads),
             AddcdivStrided<Step>{step, operands, problem.size, {plan, problem}});
    }
  }
  flush();
}

}  // namespace

void addcdiv(const Queue& queue, const ElementwisePlan& plan, DType dtype,
             std::span<const double> scalars, Rounding rounding) {
  if (dtype == DType::float64) return run<double, false>(queue, plan, scalars);
  const bool stepwise = rounding == Rounding::stepwise;
  const auto run_narrow = dtype == DType::float32 ? run<float, false>
                          : dtype == DType::float16
                              ? (stepwise ? run<Float16, true> : run<Float16, false>)
                              : (stepwise ? run<BFloat16, true> : run<BFloat16, false>);
  run_narrow(queue, plan, scalars);
}

}  // namespace lanewise::detail::gpu
