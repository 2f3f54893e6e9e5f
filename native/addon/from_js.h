// The shapes of src/engine/types.ts, as the engine's structs.
#pragma once

#include "addon/fields.h"
#include "backend/cpu/resize.h"
#include "engine/engine.h"

namespace swimbird::addon {

ModelConfig read_model_config(Field spec);
ModelSpec read_model_spec(Field spec);
BackendOptions read_backend_options(Field options);
EngineOptions read_engine_options(Field options);
Request read_request(Field request, int patch_size);
Permit read_permit(Field permit);

struct RgbImage {
  uint8_t* pixels;
  cpu::Size size;
};

RgbImage read_image(Field image, int frames = 1);

}  // namespace swimbird::addon
