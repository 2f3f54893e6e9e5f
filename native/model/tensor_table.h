// The one list of the checkpoint's tensors: their names, their shapes, and where each goes.
#pragma once

#include "model/tensor_reader.h"
#include "model/weights.h"

namespace swimbird {

using LoadProgress = std::function<void(size_t loaded_bytes, size_t total_bytes)>;

class TensorTable {
 public:
  // Checks every tensor against the configuration, and reads none.
  TensorTable(const ModelConfig& config, const std::vector<TensorLocation>& tensors, Backend& backend);

  // Without the draft copy.
  size_t bytes() const { return exact_.bytes; }
  size_t draft_bytes() const { return draft_.bytes; }
  size_t replaced_bytes() const { return replaced_bytes_; }  // what the copy's matrices take in the model's own format

  void load(bool with_draft, const LoadProgress& progress);

  DecoderWeights decoder;
  VisionWeights vision;

 private:
  struct Part {
    std::string module;
    int rows;
  };

  struct Loads {
    std::vector<std::pair<size_t, std::function<void()>>> entries;
    size_t bytes = 0;

    void add(size_t size, std::function<void()> load);
  };

  void list_decoder(const DecoderConfig& config);
  void list_projections(Projections& to, const DecoderConfig& config, bool draft);
  void list_vision(const VisionConfig& config, int decoder_width);
  void list_patch_embedding(const VisionConfig& config);

  template <class T>
  void add_array(T*& to, size_t count, std::function<void(T*)> fill);
  void add_floats(float*& to, const std::string& name, const std::vector<int64_t>& shape);
  void add_norm(NormWeights& to, const std::string& module, int width, bool biased);
  void add_matrix(Dense& to, MatrixShape shape, RowReader read);
  void add_stacked(Dense& to, const std::vector<Part>& parts, MatrixShape shape);
  void add_biased(Dense& to, const std::string& module, int rows, int columns);

  Backend& backend_;
  TensorReader reader_;
  Loads exact_, draft_;
  std::vector<Memory> arrays_;
  size_t replaced_bytes_ = 0;
};

}  // namespace swimbird
