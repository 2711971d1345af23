// With this header, a kernel leaves out one step of its synchronisation, which is chosen at run
// time. test_ascendc_operators.py puts KEEP(number) before each flag and barrier of the source.

#include <vector>

#include "kernel_operator.h"

inline int mutant = 0;
inline bool reached[512];
inline thread_local int queues_made = 0;

inline bool keeps(int step) {
  reached[step] = true;
  return step != mutant;
}
#define KEEP(step) if (keeps(step))

// Each queue has four steps from 400 on: both EnQue and DeQue, either one, and FreeTensor.
template <AscendC::TPosition position, int depth>
struct MutantQue : AscendC::TQue<position, depth> {
  using Base = AscendC::TQue<position, depth>;

  template <class T>
  void EnQue(const AscendC::LocalTensor<T>& tensor) {
    passed.push_back(tensor.erased());
    if (keeps_pair() && keeps(first + 1)) Base::EnQue(tensor);
  }
  template <class T>
  AscendC::LocalTensor<T> DeQue() {
    const AscendC::LocalTensor<T> tensor(passed[taken++]);
    return keeps_pair() && keeps(first + 2) ? Base::template DeQue<T>() : tensor;
  }
  template <class T>
  void FreeTensor(const AscendC::LocalTensor<T>& tensor) {
    if (keeps(first + 3)) Base::FreeTensor(tensor);
  }

  // A later copy in, whose pair is kept, would order this one too, so the later pairs go as well.
  bool keeps_pair() const {
    return keeps(first) && (mutant < 400 || mutant > first || mutant % 4 != 0 ||
                            position != AscendC::TPosition::VECIN);
  }

  int first = 400 + 4 * queues_made++;
  int taken = 0;
  std::vector<AscendC::detail::Local> passed;
};
#define TQue MutantQue

// Chooses the step to leave out, and reports those that were reached since the last choice.
extern "C" __global__ __aicore__ void choose(int step, bool* steps) {
  mutant = step;
  for (int i = 0; i < 512; ++i) steps[i] = std::exchange(reached[i], false);
}
