// One step's work, in the order that it runs. Launch it before anything else changes, and let it go.
#pragma once

#include "backend/batch.h"
#include "scheduler/sequence.h"

namespace swimbird {

struct EncoderChunk {
  int lane;
  PooledImagePtr image;
  const PromptImage* begins;  // if set, the chunk only loads these pixels into the lane
  int stage = 0, first_patch = 0, patches = 0;
};

// Some of an image's embeddings, which the host wants for latent maps.
struct ImageExport {
  PooledImagePtr image;
  std::shared_ptr<OpenRequest> request;
  int index;
  int first_token, tokens;
};

// A sequence's rows of logits: one for its next token, and one after each token of its draft.
struct Output {
  SequencePtr sequence;
  int first_row, rows;
};

struct Plan {
  std::vector<EncoderChunk> encoder_chunks;
  std::vector<std::shared_ptr<OpenRequest>> encoded_for;  // those that were waiting for an image that is now ready
  std::vector<ImageExport> exports;

  std::vector<Row> rows;  // decode rows first
  std::vector<Run> runs;
  std::vector<int32_t> page_table;
  int decode_rows = 0, decode_runs = 0;  // none of these reads an entry that another run of the step stores
  bool is_draft = false;                 // the model's small copy runs it, only to guess
  std::vector<const float*> replayed;    // what kReplay rows index

  std::vector<Output> outputs;
  std::vector<Run> output_runs;                    // one for each output
  std::vector<int32_t> output_rows, output_slots;  // one for each row of logits

  bool empty() const { return rows.empty() && encoder_chunks.empty() && exports.empty(); }

  // Adds the row of a sequence's entry, whose page it must hold.
  void add_row(const Sequence& sequence, int entry, Source source, int32_t index);

  // Closes the run that the last `count` rows make, the last `sampled` of which give logits.
  void add_run(const SequencePtr& sequence, int count, int kv_length, int sampled);
};

}  // namespace swimbird
