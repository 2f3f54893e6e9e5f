#include "engine/runner.h"

#include <algorithm>

namespace swimbird {
namespace {

constexpr int kLeastRowsBesideDecode = 32;

// Lays arrays end to end, and says where each will be on the device.
class Parcel {
 public:
  explicit Parcel(std::byte* destination) : destination_(destination) {}

  template <class T>
  const T* add(const std::vector<T>& values) {
    static_assert(alignof(T) == 4);
    const T* place = reinterpret_cast<const T*>(destination_ + bytes_.size());
    const auto* first = reinterpret_cast<const std::byte*>(values.data());
    bytes_.insert(bytes_.end(), first, first + values.size() * sizeof(T));
    bytes_.resize(round_up(bytes_.size(), kAlignment));
    return place;
  }

  void send(Backend& backend) const { backend.upload(destination_, bytes_.data(), bytes_.size()); }

  static size_t most_bytes(const Limits& limits) {
    const size_t sequence_bytes = 2 * sizeof(Run) + (2 + ceil_div(limits.max_model_len, kPageTokens)) * sizeof(int32_t);
    return limits.max_batch_tokens * sizeof(Row) + limits.max_sequences * sequence_bytes + 8 * kAlignment;
  }

 private:
  static constexpr size_t kAlignment = 16;
  std::byte* destination_;
  std::vector<std::byte> bytes_;
};

}  // namespace

Runner::Runner(std::unique_ptr<Backend> backend, const ModelSpec& spec, const EngineOptions& options,
               const LoadProgress& progress)
    : backend_(std::move(backend)),
      config_(spec.config.decoder),
      weights_(spec.config, spec.tensors, *backend_),
      limits_(choose_limits(options, spec.config, backend_->info())),
      encoder_(spec.config, weights_.vision, limits_.max_image_tokens * kPatchesPerToken, limits_.encoder_chunk_patches,
               *backend_, memory_),
      decoder_(spec.config, weights_.decoder, limits_.max_batch_tokens, limits_.max_sequences, *backend_, memory_),
      slots_(spec, limits_.max_sequences, *backend_, memory_) {
  const size_t width = config_.width;
  memory_.add(images_, spec.config.vision.features() * feature_values());
  memory_.add(replayed_, limits_.max_batch_tokens * width);
  memory_.add(batch_, Parcel::most_bytes(limits_));
  memory_use_ = {.weights = weights_.bytes(), .scratch = memory_.bytes() + backend_->workspace_bytes(work_limits())};
  fit_kv_pool(options, backend_->info(), decoder_.kv_page_bytes(), limits_, memory_use_);

  backend_->reserve_workspace(work_limits());
  weights_.load(progress);
  memory_.allocate(*backend_);
  decoder_.allocate_kv(limits_.kv_pages);
  slots_.upload_guide(spec.guide);
  for (int step = 0; step < limits_.steps_in_flight; ++step) {
    host_results_.push_back({backend_->allocate_host(limits_.max_sequences * sizeof(Sampled)),
                             backend_->allocate_host(limits_.max_sequences * width * sizeof(float)),
                             backend_->allocate_host(limits_.max_exported_tokens * width * sizeof(Bf16))});
  }
  backend_->wait(backend_->mark());
}

WorkLimits Runner::work_limits() const {
  WorkLimits work{};
  work.runs = limits_.max_sequences;
  work.max_kv_length = limits_.max_model_len;
  encoder_.widen(work);
  decoder_.widen(work);
  return work;
}

size_t Runner::feature_values() const {
  return static_cast<size_t>(limits_.image_pool_pages) * kPageTokens * config_.width;
}

// Beside running streams, prefill and the encoder may each do as much as the back end says they will not notice.
Scheduler Runner::make_scheduler() const {
  const double flops = std::min(backend_->info().flops_beside_decode, limits_.max_batch_tokens * config_.row_flops());
  const int rows = std::max(static_cast<int>(std::round(flops / config_.row_flops())), kLeastRowsBesideDecode);
  return {{limits_.kv_pages, limits_.max_sequences, limits_.max_batch_tokens, rows, limits_.max_exported_tokens},
          {encoder_.stages(), [this](int stage, int patches) { return encoder_.patch_flops(stage, patches); }, flops,
           limits_.encoder_chunk_patches, limits_.image_pool_pages}};
}

LaunchedStep Runner::launch(Plan plan) {
  const HostResults& host = host_results_[launches_++ % host_results_.size()];
  for (const EncoderChunk& chunk : plan.encoder_chunks) encode(chunk);
  std::vector<ExportedRows> exported = export_images(plan.exports, reinterpret_cast<Bf16*>(host.embeddings.get()));
  for (const SequencePtr& sequence : plan.started) slots_.fill(*sequence);
  if (!plan.rows.empty()) decode(plan);

  if (const size_t outputs = plan.sampled.size()) {
    backend_->download(host.results.get(), slots_.sampled(), outputs * sizeof(Sampled));
    backend_->download(host.hidden.get(), decoder_.hidden(), outputs * config_.width * sizeof(float));
  }
  return {backend_->mark(), std::move(plan.sampled), std::move(exported),
          reinterpret_cast<const Sampled*>(host.results.get()), reinterpret_cast<const float*>(host.hidden.get())};
}

void Runner::encode(const EncoderChunk& chunk) {
  if (chunk.begins) encoder_.begin(chunk.begins->pixels, chunk.begins->grid);
  const size_t width = config_.width;
  const int first = chunk.first_patch / kPatchesPerToken, end = first + chunk.patches / kPatchesPerToken;
  encoder_.run(chunk.stage, chunk.first_patch, chunk.patches, [&](int feature, const Bf16* rows) {
    chunk.image->for_each_stretch(first, end, [&](int token, int pool_row, int count) {
      backend_->copy(images_ + feature * feature_values() + pool_row * width, rows + (token - first) * width,
                     count * width * sizeof(Bf16));
    });
  });
}

std::vector<ExportedRows> Runner::export_images(const std::vector<ImageExport>& exports, Bf16* host) {
  const size_t width = config_.width;
  std::vector<ExportedRows> exported;
  for (const ImageExport& part : exports) {
    exported.push_back({part.sequence, part.index, {host, part.tokens * width}});
    part.image->for_each_stretch(part.first_token, part.first_token + part.tokens, [&](int, int pool_row, int count) {
      backend_->download(host, images_ + pool_row * width, count * width * sizeof(Bf16));
      host += count * width;
    });
  }
  return exported;
}

void Runner::decode(const Plan& plan) {
  const size_t width = config_.width;
  for (size_t i = 0; i < plan.replayed.size(); ++i) {
    backend_->upload(replayed_ + i * width, plan.replayed[i], width * sizeof(float));
  }
  const int rows = static_cast<int>(plan.rows.size()), outputs = static_cast<int>(plan.sampled.size());
  const int longest_run = std::ranges::max(plan.runs, {}, &Run::rows).rows;

  // The page table goes last, so that among decode steps every address depends only on the number of rows.
  Parcel parcel(batch_);
  const int32_t* output_slots = parcel.add(plan.output_slots);
  const DecoderBatch batch{
      .rows = parcel.add(plan.rows),
      .all = {parcel.add(plan.runs), static_cast<int>(plan.runs.size()), plan.decode_rows, rows, longest_run},
      .outputs = {parcel.add(plan.output_runs), outputs, outputs, outputs, 1},
      .output_rows = parcel.add(plan.output_rows),
      .page_table = parcel.add(plan.page_table),
      .has_images = std::ranges::any_of(plan.rows, [](const Row& row) { return row.source == Source::kImage; })};
  parcel.send(*backend_);

  const auto enqueue = [&] {
    decoder_.run(batch, {images_, feature_values(), slots_.slots(), slots_.feedback(), replayed_});
    if (outputs > 0) slots_.sample(decoder_.logits(), decoder_.hidden(), output_slots, outputs);
  };
  if (rows == plan.decode_rows) {
    backend_->replay(rows, enqueue);
  } else {
    enqueue();
  }
}

}  // namespace swimbird
