#include "backend/cpu/panel_matrix.h"

#include <algorithm>

#include "backend/cpu/aligned_memory.h"

namespace swimbird::cpu {
namespace {

constexpr size_t kLeastWeightsPerMisfit = 1000;  // with more escapes, packed weights are slower than plain ones

size_t group_bytes(int columns, const WeightFormat& format) { return 2 * kGroupPairs * format.panel_bytes(columns); }

}  // namespace

PanelMatrix::PanelMatrix(MatrixShape shape, const WeightFormat& format)
    : Matrix(shape),
      format(format),
      block_panel_bytes_(format.panel_bytes(kDepthBlock)),
      group_bytes_(group_bytes(shape.columns, format)),
      data_(allocate_huge(bytes(shape, format))),
      escapes_(groups()) {}

std::unique_ptr<PanelMatrix> PanelMatrix::load(MatrixShape shape, const WeightFormat& format, const RowReader& read,
                                               ThreadPool& pool) {
  std::unique_ptr<PanelMatrix> matrix(new PanelMatrix(shape, format));
  const size_t weights = static_cast<size_t>(shape.rows) * shape.columns;
  const size_t most_misfits = weights / kLeastWeightsPerMisfit;
  const int parts = shape.gated ? 2 : 1;
  const int part_rows = shape.rows / parts;
  const int span = kGroupOutputs / parts;
  std::atomic<size_t> misfits = 0;
  std::vector<std::vector<Bf16>> staging(pool.threads());
  pool.for_each(matrix->groups(), static_cast<double>(weights), [&](int group, int thread) {
    if (misfits > most_misfits) return;
    std::vector<Bf16>& rows = staging[thread];
    const int count = std::min(span, part_rows - group * span);
    if (rows.empty() || count < span) rows.assign(size_t{kGroupOutputs} * shape.columns, Bf16{});
    for (int part = 0; part < parts; ++part) {
      read(part * part_rows + group * span, count, rows.data() + part * span * shape.columns);
    }
    misfits += matrix->write_group(group, rows.data());
  });
  return misfits > most_misfits ? nullptr : std::move(matrix);
}

size_t PanelMatrix::bytes(MatrixShape shape, const WeightFormat& format) {
  return ceil_div(shape.rows, kGroupOutputs) * group_bytes(shape.columns, format);
}

PanelPair PanelMatrix::panels(int output, int first_column) const {
  const int depth = std::min(kDepthBlock, shape.columns - first_column);
  const size_t panel_bytes = depth == kDepthBlock ? block_panel_bytes_ : format.panel_bytes(depth);
  const std::byte* block = data_.get() + output / kGroupOutputs * group_bytes_ +
                           first_column / kDepthBlock * 2 * kGroupPairs * block_panel_bytes_;
  return {block + output / kPairOutputs % kGroupPairs * panel_bytes,
          static_cast<ptrdiff_t>(kGroupPairs * panel_bytes),
          depth,
          {}};
}

PanelPair PanelMatrix::pair(int output, int first_column) const {
  PanelPair pair = panels(output, first_column);
  const GroupEscapes& escapes = escapes_[output / kGroupOutputs];
  if (!escapes.all.empty()) {
    const uint32_t* start =
        &escapes.starts[first_column / kDepthBlock * kGroupPairs + output / kPairOutputs % kGroupPairs];
    pair.escapes = std::span(escapes.all).subspan(start[0], start[1] - start[0]);
  }
  return pair;
}

size_t PanelMatrix::write_group(int group, const Bf16* rows) {
  size_t misfits = 0;
  auto& [escapes, starts] = escapes_[group];
  for (int first = 0; first < shape.columns; first += kDepthBlock) {
    for (int output = 0; output < kGroupOutputs; output += kPairOutputs) {
      const PanelPair pair = panels(group * kGroupOutputs + output, first);
      for (int panel = 0; panel < 2; ++panel) {
        const size_t before = escapes.size();
        misfits += format.write_panel(rows + (output + panel * kPanelOutputs) * shape.columns + first, shape.columns,
                                      pair.depth, const_cast<std::byte*>(pair.first) + panel * pair.gap, escapes);
        for (Escape& escape : std::span(escapes).subspan(before)) escape.place += panel * kPanelOutputs;
      }
      std::ranges::sort(std::span(escapes).subspan(starts.back()), {}, &Escape::place);
      starts.push_back(static_cast<uint32_t>(escapes.size()));
    }
  }
  return misfits;
}

void PanelMatrix::read_row(int row, float* out) const {
  for (int first = 0; first < shape.columns; first += kDepthBlock) {
    format.read_row(pair(row, first), row % kPairOutputs, out + first);
  }
}

}  // namespace swimbird::cpu
