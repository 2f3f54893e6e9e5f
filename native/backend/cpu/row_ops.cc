#include "backend/cpu/row_ops.h"

#include <algorithm>

#include "backend/cpu/panel_matrix.h"

namespace swimbird::cpu {

void patchify(const Patchify& op, ThreadPool& pool) {
  const size_t side = op.patch_size, width = op.width;
  const size_t line = op.grid.columns * side * kChannels;
  Bf16 levels[kChannels][256];
  for (int channel = 0; channel < kChannels; ++channel) {
    for (int byte = 0; byte < 256; ++byte) {
      levels[channel][byte] = to_bf16(static_cast<float>(byte) * op.scale[channel] + op.shift[channel]);
    }
  }
  pool.for_each(op.count, 16.0 * op.count * op.width, [&](int index, int) {
    const PatchPlace place = patch_place(op.grid, op.first + index);
    const uint8_t* corner = op.pixels + place.row * side * line + place.column * side * kChannels;
    Bf16* patch = op.patches + index * kChannels * side * side;
    for (int channel = 0; channel < kChannels; ++channel) {
      for (size_t y = 0; y < side; ++y) {
        const uint8_t* pixel = corner + y * line + channel;
        for (size_t x = 0; x < side; ++x) *patch++ = levels[channel][pixel[x * kChannels]];
      }
    }

    const GridBlend blend = grid_blend(op.grid, place, op.grid_side);
    float* residual = op.residual + index * width;
    std::fill_n(residual, width, 0.0f);
    for (int k = 0; k < 4; ++k) {
      const float* cell = op.position_grid + blend.cell[k] * width;
      for (size_t i = 0; i < width; ++i) residual[i] += blend.weight[k] * cell[i];
    }
  });
}

void gather_inputs(const GatherInputs& op, ThreadPool& pool) {
  const PanelMatrix& embeddings = PanelMatrix::from(op.embeddings);
  const size_t width = embeddings.shape.columns;
  pool.for_each(op.count, 16.0 * op.count * embeddings.shape.columns, [&](int at, int) {
    const int32_t index = op.rows[at].index;
    float* out = op.out + at * width;
    switch (op.rows[at].source) {
      case Source::kToken: embeddings.read_row(index, out); break;
      case Source::kReplay: std::copy_n(op.replay + index * width, width, out); break;
      case Source::kImage:
        std::transform(op.images + index * width, op.images + (index + 1) * width, out, to_float);
        break;
      case Source::kSlot:
        if (feeds_back(op.slots[index])) {
          std::copy_n(op.feedback + index * width, width, out);
        } else {
          embeddings.read_row(op.slots[index].token, out);
        }
    }
  });
}

void add_image_rows(const AddImageRows& op, ThreadPool& pool) {
  const size_t width = op.width;
  pool.for_each(op.count, 4.0 * op.count * op.width, [&](int at, int) {
    if (op.rows[at].source != Source::kImage) return;
    const Bf16* feature = op.features + op.rows[at].index * width;
    for (size_t i = 0; i < width; ++i) op.residual[at * width + i] += to_float(feature[i]);
  });
}

void gather_rows(const GatherRows& op) {
  for (int i = 0; i < op.count; ++i) {
    memcpy(static_cast<std::byte*>(op.out) + i * op.row_bytes,
           static_cast<const std::byte*>(op.in) + op.indices[i] * op.row_bytes, op.row_bytes);
  }
}

}  // namespace swimbird::cpu
