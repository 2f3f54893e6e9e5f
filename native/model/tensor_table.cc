#include "model/tensor_table.h"

#include <algorithm>
#include <utility>

#include "model/frequencies.h"

namespace swimbird {
namespace {

const std::string kDecoderRoot = "model.language_model.";

std::string layer_root(int index) { return kDecoderRoot + "layers." + std::to_string(index) + "."; }

}  // namespace

TensorTable::TensorTable(const ModelConfig& config, const std::vector<TensorLocation>& tensors, Backend& backend)
    : backend_(backend), reader_(tensors) {
  validate(config);
  list_decoder(config.decoder);
  list_vision(config.vision, config.decoder.width);
}

void TensorTable::load(bool with_draft, const LoadProgress& progress) {
  if (!with_draft) draft_ = {};
  size_t loaded = 0;
  for (Loads* loads : {&exact_, &draft_}) {
    for (const auto& [bytes, load] : std::exchange(loads->entries, {})) {
      load();
      progress(loaded += bytes, exact_.bytes + draft_.bytes);
    }
  }
}

void TensorTable::list_decoder(const DecoderConfig& config) {
  const int width = config.width;
  add_stacked(decoder.embeddings, {{kDecoderRoot + "embed_tokens", config.vocabulary}},
              {.rows = 0, .columns = width, .quantizable = config.tied, .lookup = true, .delicate = true});
  add_norm(decoder.final_norm, kDecoderRoot + "norm", width, false);
  add_array<Frequency>(decoder.frequencies, config.heads.size / 2,
                       [config](Frequency* out) { decoder_frequencies(config, out); });
  decoder.norms.resize(config.layers);
  for (int index = 0; index < config.layers; ++index) {
    LayerNorms& norms = decoder.norms[index];
    const std::string at = layer_root(index);
    add_norm(norms.attention, at + "input_layernorm", width, false);
    add_norm(norms.q, at + "self_attn.q_norm", config.heads.size, false);
    add_norm(norms.k, at + "self_attn.k_norm", config.heads.size, false);
    add_norm(norms.mlp, at + "post_attention_layernorm", width, false);
  }
  list_projections(decoder.exact, config, false);
  list_projections(decoder.draft, config, true);
}

void TensorTable::list_projections(Projections& to, const DecoderConfig& config, bool draft) {
  const int width = config.width;
  const auto projection = [&](int columns, bool gated = false) {
    return MatrixShape{.rows = 0, .columns = columns, .gated = gated, .quantizable = true, .draft = draft};
  };
  const auto head = [&](int rows, bool is_draft) {
    return MatrixShape{.rows = rows,
                       .columns = width,
                       .quantizable = true,
                       .lookup = config.tied && !is_draft,
                       .delicate = true,
                       .draft = is_draft};
  };
  const auto head_bytes = [&](bool is_draft) { return backend_.matrix_bytes(head(config.vocabulary, is_draft)); };
  if (draft ? head_bytes(true) < head_bytes(false) : !config.tied) {
    add_stacked(to.head, {{config.tied ? kDecoderRoot + "embed_tokens" : "lm_head", config.vocabulary}},
                head(0, draft));
  }
  to.layers.resize(config.layers);
  for (int index = 0; index < config.layers; ++index) {
    Projections::Layer& layer = to.layers[index];
    const std::string at = layer_root(index);
    add_stacked(layer.qkv,
                {{at + "self_attn.q_proj", config.q_width()},
                 {at + "self_attn.k_proj", config.kv_width()},
                 {at + "self_attn.v_proj", config.kv_width()}},
                projection(width));
    add_stacked(layer.attention_out, {{at + "self_attn.o_proj", width}}, projection(config.q_width()));
    add_stacked(layer.gate_up, {{at + "mlp.gate_proj", config.mlp_width}, {at + "mlp.up_proj", config.mlp_width}},
                projection(width, true));
    add_stacked(layer.down, {{at + "mlp.down_proj", width}}, projection(config.mlp_width));
  }
}

void TensorTable::list_vision(const VisionConfig& config, int decoder_width) {
  const std::string root = "model.visual.";
  const int width = config.width, merged = config.merged_width(), head_size = config.head_shape().size;
  list_patch_embedding(config);
  add_floats(vision.position_grid, root + "pos_embed.weight",
             {config.position_grid_side * config.position_grid_side, width});
  add_array<Frequency>(vision.frequencies, head_size / 2, [=](Frequency* out) { vision_frequencies(head_size, out); });

  vision.blocks.resize(config.blocks);
  for (int index = 0; index < config.blocks; ++index) {
    VisionBlock& block = vision.blocks[index];
    const std::string at = root + "blocks." + std::to_string(index) + ".";
    add_norm(block.attention_norm, at + "norm1", width, true);
    add_norm(block.mlp_norm, at + "norm2", width, true);
    add_biased(block.qkv, at + "attn.qkv", 3 * width, width);
    add_biased(block.attention_out, at + "attn.proj", width, width);
    add_biased(block.up, at + "mlp.linear_fc1", config.mlp_width, width);
    add_biased(block.down, at + "mlp.linear_fc2", width, config.mlp_width);
  }

  vision.mergers.resize(config.features());
  for (int feature = 0; feature < config.features(); ++feature) {
    Merger& merger = vision.mergers[feature];
    const std::string at =
        feature == 0 ? root + "merger." : root + "deepstack_merger_list." + std::to_string(feature - 1) + ".";
    add_norm(merger.norm, at + "norm", feature == 0 ? width : merged, true);
    add_biased(merger.hidden, at + "linear_fc1", merged, merged);
    add_biased(merger.out, at + "linear_fc2", decoder_width, merged);
  }
}

// The checkpoint has a time slice of weights for each frame. A still image fills every slice, so it gets their sum.
void TensorTable::list_patch_embedding(const VisionConfig& config) {
  const std::string name = "model.visual.patch_embed.proj.";
  const int slices = config.temporal_patch_size, area = config.patch_size * config.patch_size;
  reader_.expect(name + "weight", {config.width, kChannels, slices, config.patch_size, config.patch_size});
  const auto add_sum = [&](Dense& to, int first_slice, int end_slice) {
    add_matrix(to, {config.width, config.patch_values()}, [=, this](int first, int count, Bf16* out) {
      std::vector<float> stored(static_cast<size_t>(count) * kChannels * slices * area);
      reader_.read(name + "weight", int64_t{first} * kChannels * slices * area, stored.size(), stored.data());
      for (size_t i = 0; i < stored.size() / slices; ++i) {
        float sum = 0;
        for (int slice = first_slice; slice < end_slice; ++slice) {
          sum += stored[(i / area * slices + slice) * area + i % area];
        }
        out[i] = to_bf16(sum);
      }
    });
    if (first_slice == 0) add_floats(to.bias, name + "bias", {config.width});
  };
  add_sum(vision.patch_embedding, 0, slices);
  vision.frame_embeddings.resize(slices);
  for (int slice = 0; slice < slices; ++slice) add_sum(vision.frame_embeddings[slice], slice, slice + 1);
}

void TensorTable::Loads::add(size_t size, std::function<void()> load) {
  bytes += size;
  entries.emplace_back(size, std::move(load));
}

template <class T>
void TensorTable::add_array(T*& to, size_t count, std::function<void(T*)> fill) {
  exact_.add(count * sizeof(T), [this, &to, count, fill] {
    std::vector<T> values(count);
    fill(values.data());
    to = reinterpret_cast<T*>(arrays_.emplace_back(backend_.allocate(count * sizeof(T))).get());
    backend_.upload(to, values.data(), count * sizeof(T));
  });
}

void TensorTable::add_floats(float*& to, const std::string& name, const std::vector<int64_t>& shape) {
  reader_.expect(name, shape);
  size_t count = 1;
  for (const int64_t side : shape) count *= side;
  add_array<float>(to, count, [=, this](float* out) { reader_.read(name, 0, count, out); });
}

void TensorTable::add_norm(NormWeights& to, const std::string& module, int width, bool biased) {
  add_floats(to.weight, module + ".weight", {width});
  if (biased) add_floats(to.bias, module + ".bias", {width});
}

void TensorTable::add_matrix(Dense& to, MatrixShape shape, RowReader read) {
  Loads& loads = shape.draft ? draft_ : exact_;
  loads.add(backend_.matrix_bytes(shape), [this, &to, shape, read] { to.matrix = backend_.load_matrix(shape, read); });
  if (std::exchange(shape.draft, false)) replaced_bytes_ += backend_.matrix_bytes(shape);
}

// Stacks the parts into one matrix. They give it its number of rows.
void TensorTable::add_stacked(Dense& to, const std::vector<Part>& parts, MatrixShape shape) {
  const int64_t columns = shape.columns;
  for (const Part& part : parts) {
    reader_.expect(part.module + ".weight", {part.rows, columns});
    shape.rows += part.rows;
  }
  add_matrix(to, shape, [=, this](int first, int count, Bf16* out) {
    for (const Part& part : parts) {
      const int taken = std::clamp(part.rows - first, 0, count);
      if (taken > 0) reader_.read(part.module + ".weight", first * columns, taken * columns, out);
      first = std::max(first - part.rows, 0);
      count -= taken;
      out += taken * columns;
    }
  });
}

void TensorTable::add_biased(Dense& to, const std::string& module, int rows, int columns) {
  add_stacked(to, {{module, rows}},
              {.rows = 0, .columns = columns, .quantizable = backend_.info().compresses_encoder, .delicate = true});
  add_floats(to.bias, module + ".bias", {rows});
  add_array<Bf16>(to.rounded_bias, rows, [=, this](Bf16* out) { reader_.read(module + ".bias", 0, rows, out); });
}

}  // namespace swimbird
