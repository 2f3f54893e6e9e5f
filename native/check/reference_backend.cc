#include "check/reference_backend.h"

#include <algorithm>
#include <utility>

#include "check/oracle.h"

namespace swimbird::check {
namespace {

// Empty for an array that is absent.
template <class T>
Values load(const T* array, size_t row, size_t width) {
  return array ? widen(std::vector<T>(array + row * width, array + (row + 1) * width)) : Values();
}

void store(const std::vector<Expected>& values, float* array, size_t row) {
  for (size_t i = 0; i < values.size(); ++i) array[row * values.size() + i] = static_cast<float>(values[i].value);
}

void store(const std::vector<Expected>& values, Bf16* array, size_t row) {
  for (size_t i = 0; i < values.size(); ++i) {
    array[row * values.size() + i] = to_bf16(static_cast<float>(values[i].value));
  }
}

struct WideMatrix : Matrix {
  using Matrix::Matrix;
  Values weights;
};

View weights_of(const Matrix* matrix) { return static_cast<const WideMatrix*>(matrix)->weights; }

// The cache is [entry][keys, values][KV head] of float64 that bf16 can hold.
std::span<double> cached(const KvCache& cache, size_t entry, int head) {
  const size_t size = cache.shape.size;
  return {static_cast<double*>(cache.data) + (entry * 2 * cache.shape.kv_heads + head) * size, size};
}

class ReferenceBackend final : public Backend {
 public:
  const BackendInfo& info() const override { return info_; }

  Memory allocate(size_t bytes) override {
    constexpr std::align_val_t kAlignment{256};
    return {static_cast<std::byte*>(operator new(bytes, kAlignment)),
            [](std::byte* memory) { operator delete(memory, kAlignment); }};
  }

  Memory allocate_host(size_t bytes) override { return allocate(bytes); }
  size_t matrix_bytes(MatrixShape shape) const override { return sizeof(double) * shape.rows * shape.columns; }

  std::unique_ptr<Matrix> load_matrix(MatrixShape shape, const RowReader& read) override {
    std::vector<Bf16> weights(static_cast<size_t>(shape.rows) * shape.columns);
    read(0, shape.rows, weights.data());
    auto matrix = std::make_unique<WideMatrix>(shape);
    matrix->weights = widen(weights);
    return matrix;
  }

  size_t kv_page_bytes(HeadShape shape) const override {
    return sizeof(double) * kPageTokens * 2 * shape.kv_heads * shape.size;
  }

  size_t workspace_bytes(const WorkLimits&) const override { return 0; }
  void reserve_workspace(const WorkLimits&) override {}
  void upload(void* to, const void* host, size_t bytes) override { copy(to, host, bytes); }
  void download(void* host, const void* from, size_t bytes) override { copy(host, from, bytes); }
  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void replay(int, const std::function<void()>& enqueue) override { enqueue(); }
  uint64_t mark() override { return 0; }
  void wait(uint64_t) override {}

  void run(const Linear& op) override {
    const MatrixShape shape = op.weights->shape;
    const bool adds = op.epilogue == Epilogue::kAddF32;
    auto* wide = static_cast<float*>(op.out);
    for (int row = 0; row < op.rows; ++row) {
      const auto out =
          oracle::linear(load(op.in, row, shape.columns), weights_of(op.weights), load(op.bias, 0, shape.rows),
                         op.epilogue, load(adds ? wide : nullptr, row, shape.rows));
      adds || op.epilogue == Epilogue::kF32 ? store(out, wide, row) : store(out, static_cast<Bf16*>(op.out), row);
    }
  }

  void run(const Norm& op) override {
    for (int row = 0; row < op.rows; ++row) {
      const auto out = oracle::norm(load(op.in, row, op.width), load(op.weight, 0, op.width),
                                    load(op.bias, 0, op.width), op.epsilon);
      store(out, op.out, row);
      if (op.out_f32) store(out, op.out_f32, row);
    }
  }

  void run(const Patchify& op) override {
    const int side = op.patch_size;
    Bf16* value = op.patches;
    for (int patch = 0; patch < op.count; ++patch) {
      const PatchPlace place = patch_place(op.grid, op.first + patch);
      for (int i = 0; i < kChannels * side * side; ++i) {
        const int channel = i / side / side, y = place.row * side + i / side % side, x = place.column * side + i % side;
        const uint8_t pixel = op.pixels[(y * op.grid.columns * side + x) * kChannels + channel];
        *value++ = to_bf16(pixel * op.scale[channel] + op.shift[channel]);
      }
      const auto [cells, weights] = grid_blend(op.grid, place, op.grid_side);
      std::vector<Expected> blend(op.width);
      for (int i = 0; i < 4 * op.width; ++i) {
        blend[i / 4].value += double{weights[i % 4]} * op.position_grid[cells[i % 4] * op.width + i / 4];
      }
      store(blend, op.residual, patch);
    }
  }

  void run(const GatherInputs& op) override {
    const size_t width = op.embeddings->shape.columns;
    const auto embedding = [&](int token) {
      const View row = row_of(weights_of(op.embeddings), token, width);
      return Values(row.begin(), row.end());
    };
    for (int row = 0; row < op.count; ++row) {
      const Source source = op.rows[row].source;
      const int index = op.rows[row].index;
      std::ranges::copy(source == Source::kToken      ? embedding(index)
                        : source == Source::kImage    ? load(op.images, index, width)
                        : source == Source::kReplay   ? load(op.replay, index, width)
                        : feeds_back(op.slots[index]) ? load(op.feedback, index, width)
                                                      : embedding(op.slots[index].token),
                        op.out + row * width);
    }
  }

  void run(const AddImageRows& op) override {
    for (int i = 0; i < op.count * op.width; ++i) {
      const Row& row = op.rows[i / op.width];
      if (row.source == Source::kImage) op.residual[i] += to_float(op.features[row.index * op.width + i % op.width]);
    }
  }

  void run(const GatherRows& op) override {
    for (int row = 0; row < op.count; ++row) {
      copy(static_cast<std::byte*>(op.out) + row * op.row_bytes,
           static_cast<const std::byte*>(op.in) + op.indices[row] * op.row_bytes, op.row_bytes);
    }
  }

  void run(const RotateAndStore& op) override {
    const auto [heads, kv_heads, size] = op.cache.shape;
    const int all_heads = heads + 2 * kv_heads;
    for (int i = 0; i < op.count * all_heads; ++i) {
      const int row = i / all_heads, head = i % all_heads;
      std::vector<Bf16> values(op.qkv + i * size, op.qkv + (i + 1) * size);
      if (head < heads + kv_heads) {
        store(oracle::rotate(widen(values), load(head < heads ? op.q_norm : op.k_norm, 0, size), op.epsilon,
                             op.rows[row], {op.frequencies, static_cast<size_t>(size / 2)}),
              values.data(), 0);
      }
      if (head < heads) {
        std::ranges::copy(values, op.q + (row * heads + head) * size);
      } else {
        std::ranges::copy(widen(values), cached(op.cache, op.rows[row].kv_index, head - heads).begin());
      }
    }
  }

  void run(const Attention& op) override {
    const auto [heads, kv_heads, size] = op.cache.shape;
    for (const Run& run : std::span(op.runs, op.run_count)) {
      for (int head = 0; head < heads; ++head) {
        std::vector<View> keys, values;
        for (int i = 0; i < run.kv_length; ++i) {
          const int page = op.page_table ? op.page_table[run.first_page + i / kPageTokens] : i / kPageTokens;
          const int entry = page * kPageTokens + i % kPageTokens, kv_head = head / (heads / kv_heads);
          keys.push_back(cached(op.cache, entry, kv_head));
          values.push_back(cached(op.cache, entry, kv_heads + kv_head));
        }
        for (int row = 0; row < run.rows; ++row) {
          const size_t seen = run.kv_length - (op.causal ? run.rows - 1 - row : 0);
          const size_t query = (run.first_row + row) * heads + head;
          store(oracle::attend(load(op.q, query, size), {keys.data(), seen}, {values.data(), seen}, 0), op.out, query);
        }
      }
    }
  }

  void run(const Sample& op) override {
    const size_t size = op.vocabulary.size;
    for (int row = 0; row < op.count; ++row) {
      if (op.slot_indices[row] == kNone) continue;
      const size_t index = op.slot_indices[row];
      Slot& slot = op.slots[index];
      uint16_t* history = op.history + index * size;
      const Values logits = load(op.logits, row, size);
      const Values adjusted = oracle::adjust(logits, slot, op.vocabulary, history, op.bias + index * size,
                                             op.masks ? op.masks + index * mask_words(op.vocabulary.size) : nullptr);
      Sampled& out = op.out[row];
      out.token = advance(slot, oracle::draw(adjusted, slot), op.vocabulary, history);
      if (feeds_back(slot)) std::copy_n(op.hidden + row * op.width, op.width, op.feedback + index * op.width);

      Values logprobs = oracle::log_softmax(logits);
      out.logprob = static_cast<float>(logprobs[out.token]);
      for (int i = 0; i < slot.params.top_logprobs; ++i) {
        const auto best = std::ranges::max_element(logprobs);
        out.top_tokens[i] = static_cast<int32_t>(best - logprobs.begin());
        out.top_logprobs[i] = static_cast<float>(std::exchange(*best, -INFINITY));
      }
    }
  }

 private:
  const BackendInfo info_{};
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace swimbird::check
