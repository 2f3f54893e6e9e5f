#include "engine/runner.h"

#include <algorithm>
#include <utility>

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

  RunList add_runs(const std::vector<Run>& runs, int most_single_row_runs) {
    RunList list{add(runs), static_cast<int>(runs.size()), 0, 0, 1};
    for (const Run& run : runs) {
      list.rows += run.rows;
      list.longest_run = std::max(list.longest_run, run.rows);
      if (list.longest_run == 1 && list.single_row_runs < most_single_row_runs) ++list.single_row_runs;
    }
    return list;
  }

  void send(Backend& backend) const { backend.upload(destination_, bytes_.data(), bytes_.size()); }

  static size_t most_bytes(const Limits& limits) {
    const size_t sequence_bytes = 2 * sizeof(Run) + ceil_div(limits.max_model_len, kPageTokens) * sizeof(int32_t);
    return limits.max_batch_tokens * sizeof(Row) + limits.max_sequences * sequence_bytes +
           2 * limits.max_outputs * sizeof(int32_t) + 8 * kAlignment;
  }

 private:
  static constexpr size_t kAlignment = 16;
  std::byte* destination_;
  std::vector<std::byte> bytes_;
};

// Steps with the same key launch the same kernels with the same arguments. Prefill's shapes are too many to keep.
std::optional<int> graph_key(const Plan& plan) {
  if (std::ssize(plan.rows) > plan.decode_rows) return std::nullopt;
  const int further_outputs = static_cast<int>(plan.output_rows.size()) - plan.decode_runs;
  return plan.decode_runs | (plan.decode_rows - plan.decode_runs) << 16 | further_outputs << 23 | plan.is_draft << 30;
}

// Forgets how the rows are shared among the runs, so that one graph serves drafts of any lengths.
RunList for_any_lengths(RunList list) {
  list.longest_run = list.rows - list.count + 1;
  if (list.longest_run > 1) list.single_row_runs = 0;
  return list;
}

}  // namespace

Runner::Runner(std::unique_ptr<Backend> backend, const ModelSpec& spec, const EngineOptions& options,
               const LoadProgress& progress)
    : backend_(std::move(backend)),
      config_(spec.config.decoder),
      weights_(spec.config, spec.tensors, *backend_),
      limits_(choose_limits(options, spec.config, backend_->info())),
      encoder_(spec.config, weights_.vision, limits_.lane_tokens, limits_.encoder_chunk_patches, *backend_, memory_),
      decoder_(spec.config, weights_.decoder, limits_.max_batch_tokens, limits_.max_outputs, *backend_, memory_),
      slots_(spec, limits_.max_sequences, limits_.max_outputs, *backend_, memory_) {
  const size_t width = config_.width;
  memory_.add(images_, spec.config.vision.features() * feature_values());
  memory_.add(replayed_, limits_.max_batch_tokens * width);
  memory_.add(batch_, Parcel::most_bytes(limits_));
  memory_use_ = {.weights = weights_.bytes(), .scratch = memory_.bytes() + backend_->workspace_bytes(work_limits())};
  fit_memory(options, backend_->info(), decoder_.kv_page_bytes(), {weights_.draft_bytes(), weights_.replaced_bytes()},
             limits_, memory_use_);

  backend_->reserve_workspace(work_limits());
  weights_.load(limits_.speculation == Speculation::kModel, progress);
  memory_.allocate(*backend_);
  decoder_.allocate_kv(limits_.kv_pages);
  for (int step = 0; step < limits_.steps_in_flight; ++step) {
    host_results_.push_back({backend_->allocate_host(limits_.max_outputs * sizeof(Sampled)),
                             backend_->allocate_host(limits_.max_outputs * width * sizeof(float)),
                             backend_->allocate_host(limits_.max_exported_tokens * width * sizeof(Bf16))});
  }
  wait_until_idle();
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
double Runner::flops_beside_decode() const {
  return std::min(backend_->info().flops_beside_decode, limits_.max_batch_tokens * config_.row_flops());
}

SchedulerLimits Runner::scheduler_limits() const {
  const int rows = static_cast<int>(std::round(flops_beside_decode() / config_.row_flops()));
  return {.kv_pages = limits_.kv_pages,
          .max_sequences = limits_.max_sequences,
          .max_rows = limits_.max_batch_tokens,
          .rows_beside_decode = std::max(rows, kLeastRowsBesideDecode),
          .max_exported_tokens = limits_.max_exported_tokens};
}

EncoderBudget Runner::encoder_budget() const {
  return {.stages = encoder_.stages(),
          .patch_flops = [this](int stage, int patches) { return encoder_.patch_flops(stage, patches); },
          .step_flops = flops_beside_decode(),
          .chunk_patches = limits_.encoder_chunk_patches,
          .lane_tokens = limits_.lane_tokens,
          .pool_pages = limits_.image_pool_pages};
}

void Runner::encode(const Plan& plan) {
  for (const EncoderChunk& chunk : plan.encoder_chunks) encode(chunk);
  export_images(plan.exports);
}

void Runner::encode(const EncoderChunk& chunk) {
  if (const PromptImage* image = chunk.begins)
    return encoder_.begin(chunk.lane, image->pixels, image->grid, image->frames);
  const size_t width = config_.width;
  const int first = chunk.first_patch / kPatchesPerToken, end = first + chunk.patches / kPatchesPerToken;
  encoder_.run(chunk.lane, chunk.stage, chunk.first_patch, chunk.patches, [&](int feature, const Bf16* rows) {
    chunk.image->for_each_stretch(first, end, [&](int token, int pool_row, int count) {
      backend_->copy(images_ + feature * feature_values() + pool_row * width, rows + (token - first) * width,
                     count * width * sizeof(Bf16));
    });
  });
}

void Runner::export_images(const std::vector<ImageExport>& exports) {
  const size_t width = config_.width;
  auto* host = reinterpret_cast<Bf16*>(host_results().embeddings.get());
  for (const ImageExport& part : exports) {
    exported_.push_back({part.request, part.index, {host, part.tokens * width}});
    part.image->for_each_stretch(part.first_token, part.first_token + part.tokens, [&](int, int pool_row, int count) {
      backend_->download(host, images_ + pool_row * width, count * width * sizeof(Bf16));
      host += count * width;
    });
  }
}

void Runner::forward(const Plan& plan) {
  sampled_slots_ = plan.output_slots;
  if (plan.rows.empty()) return;
  for (const Output& output : plan.outputs) {
    if (!plan.is_draft) slots_.fill(*output.sequence);
  }
  const size_t width = config_.width;
  for (size_t i = 0; i < plan.replayed.size(); ++i) {
    backend_->upload(replayed_ + i * width, plan.replayed[i], width * sizeof(float));
  }

  // The page table goes last, so that every address depends only on the numbers of rows and runs.
  Parcel parcel(batch_);
  parcel.add(sampled_slots_);
  DecoderBatch batch{
      .rows = parcel.add(plan.rows),
      .all = parcel.add_runs(plan.runs, plan.decode_runs),
      .outputs = parcel.add_runs(plan.output_runs, limits_.max_sequences),
      .output_rows = parcel.add(plan.output_rows),
      .page_table = parcel.add(plan.page_table),
      .has_images = std::ranges::any_of(plan.rows, [](const Row& row) { return row.source == Source::kImage; }),
      .is_draft = plan.is_draft};
  parcel.send(*backend_);

  const auto enqueue = [&] {
    decoder_.run(batch, {images_, feature_values(), slots_.slots(), slots_.feedback(), replayed_});
  };
  if (const std::optional<int> key = graph_key(plan)) {
    batch.all = for_any_lengths(batch.all);
    batch.outputs = for_any_lengths(batch.outputs);
    backend_->replay(*key, enqueue);
  } else {
    enqueue();
  }
}

Readback Runner::sample(std::vector<SampledRow> rows) {
  const HostResults& host = host_results();
  if (!rows.empty()) {
    const size_t count = sampled_slots_.size();
    std::vector<int32_t> slots(count, kNone);
    for (const auto& [sequence, row] : rows) {
      slots_.send_mask(*sequence);
      slots[row] = sequence->held.slot;
    }
    if (slots != sampled_slots_) backend_->upload(batch_, slots.data(), count * sizeof(int32_t));
    sampled_slots_ = std::move(slots);
    slots_.sample(decoder_.logits(), decoder_.hidden(), reinterpret_cast<int32_t*>(batch_), static_cast<int>(count));
    backend_->download(host.results.get(), slots_.sampled(), count * sizeof(Sampled));
    backend_->download(host.hidden.get(), decoder_.hidden(), count * config_.width * sizeof(float));
  }
  ++readbacks_;
  return {backend_->mark(), std::move(rows), std::exchange(exported_, {}),
          reinterpret_cast<const Sampled*>(host.results.get()), reinterpret_cast<const float*>(host.hidden.get())};
}

}  // namespace swimbird
