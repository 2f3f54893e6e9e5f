// One step's work, in the order that it runs. It holds the images that it uses, so launch it and let it go.
#pragma once

#include "backend/batch.h"
#include "scheduler/sequence.h"

namespace swimbird {

struct EncoderChunk {
  EncodedImagePtr image;
  const PromptImage* begins;  // set on an image's first chunk
  int stage, first_patch, patches;
};

// Some of an image's embeddings, which the host wants for latent maps.
struct ImageExport {
  EncodedImagePtr image;
  SequencePtr sequence;
  int index;
  int first_token, tokens;
};

struct Plan {
  std::vector<EncoderChunk> encoder_chunks;
  std::vector<ImageExport> exports;
  std::vector<SequencePtr> started;  // whose slots are to be filled

  std::vector<Row> rows;  // decode rows first
  std::vector<Run> runs;
  std::vector<int32_t> page_table;
  int decode_rows = 0;
  std::vector<const float*> replayed;  // what kReplay rows index
  std::vector<EncodedImagePtr> images;

  // One entry each for every sequence that samples a token.
  std::vector<SequencePtr> sampled;
  std::vector<int32_t> output_rows, output_slots;
  std::vector<Run> output_runs;

  bool empty() const { return rows.empty() && encoder_chunks.empty() && exports.empty(); }
};

}  // namespace swimbird
