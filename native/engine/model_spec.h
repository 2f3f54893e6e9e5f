#pragma once

#include "model/config.h"
#include "model/tensor_reader.h"

namespace swimbird {

struct ModelSpec {
  ModelConfig config;
  std::vector<TensorLocation> tensors;
  Vocabulary vocabulary;
};

}  // namespace swimbird
