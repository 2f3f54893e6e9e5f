// Weights, laid out in the order that the matrix kernel reads them: [group][depth block][panel]. A WeightFormat says
// what a panel holds. In each, a vector lane sums one output, so no kernel needs a horizontal add.
#pragma once

#include <span>

#include "backend/backend.h"
#include "backend/cpu/thread_pool.h"

namespace swimbird::cpu {

inline constexpr int kPanelOutputs = 16;
inline constexpr int kPairOutputs = 2 * kPanelOutputs;
inline constexpr int kGroupOutputs = 128;  // when gated, 64 gates and then their 64 values
inline constexpr int kGroupPairs = kGroupOutputs / kPairOutputs;
inline constexpr int kDepthBlock = 512;

// A weight that its format cannot hold in the panel.
struct Escape {
  uint16_t place;  // column in the depth block * kPairOutputs + output in the pair
  Bf16 weight;

  int column() const { return place / kPairOutputs; }
  int output() const { return place % kPairOutputs; }
};

// Two panels of one depth block. A block has its even panels first, so a kernel that takes a pair at a time reads two
// long streams, and that draws a fifth more from memory than one.
struct PanelPair {
  const std::byte* first;
  ptrdiff_t gap;  // to the second panel
  int depth;
  std::span<const Escape> escapes;  // in order of place
};

struct Context;

struct WeightFormat {
  size_t (*panel_bytes)(int depth);  // for a depth of several blocks, their total
  // Fills a panel from rows that are `stride` apart. Its escapes are placed as if it were the first of a pair.
  // Returns how many of its weights suit the format badly.
  int (*write_panel)(const Bf16* rows, int stride, int depth, std::byte* panel, std::vector<Escape>& escapes);
  void (*read_row)(const PanelPair& pair, int output, float* out);
  void (*linear)(const Linear& op, const Context& context);
  const WeightFormat* fallback;  // for a matrix with many of those
};

class PanelMatrix : public Matrix {
 public:
  // Null if the matrix is one for the format's fallback.
  static std::unique_ptr<PanelMatrix> load(MatrixShape shape, const WeightFormat& format, const RowReader& read,
                                           ThreadPool& pool);

  static size_t bytes(MatrixShape shape, const WeightFormat& format);
  static const PanelMatrix& from(const Matrix* matrix) { return *static_cast<const PanelMatrix*>(matrix); }

  int groups() const { return ceil_div(shape.rows, kGroupOutputs); }

  // The pair that holds an output's weights from `first_column`, a multiple of kDepthBlock.
  PanelPair pair(int output, int first_column) const;

  void read_row(int row, float* out) const;

  const WeightFormat& format;

 private:
  struct GroupEscapes {
    std::vector<Escape> all;
    std::vector<uint32_t> starts = {0};  // [depth block][pair]
  };

  PanelMatrix(MatrixShape shape, const WeightFormat& format);
  PanelPair panels(int output, int first_column) const;
  size_t write_group(int group, const Bf16* rows);

  const size_t block_panel_bytes_, group_bytes_;
  Memory data_;
  std::vector<GroupEscapes> escapes_;
};

}  // namespace swimbird::cpu
