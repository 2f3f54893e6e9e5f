// Times the hot kernels at the 8B model's shapes, and prints their rates as JSON.
// Usage: kernel_times bf16|packed|fp8|int4 TUNING full|tiny
#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>
#include <random>
#include <vector>

#include "backend/cuda/cuda_backend.h"

namespace swimbird {
namespace {

constexpr HeadShape kDecoderHeads{32, 8, 128}, kEncoderHeads{16, 16, 72};
constexpr int kMostRows = 4096, kVocabulary = 151936;

class Timer {
 public:
  // Sizes are divided by `shrink`, so that the emulated back end can run them.
  Timer(const BackendOptions& options, int shrink) : backend_(make_cuda_backend(options)), shrink_(shrink) {
    const size_t most = size_t{kMostRows} * 24576 / shrink;
    backend_->reserve_workspace({kMostRows, 64, most, most, kDecoderHeads, kEncoderHeads, 32768, kVocabulary});
    // Zeros would run faster than real data does.
    std::mt19937 random;
    std::normal_distribution normal(0.f, 0.5f);
    for (Bf16& value : noise_) value = to_bf16(normal(random));
  }

  void product(const std::string& name, int outputs, int columns, Epilogue epilogue) {
    const MatrixShape shape{outputs / shrink_, columns / shrink_, epilogue == Epilogue::kSwiGlu, true};
    // Enough copies that none stays in L2.
    std::vector<std::unique_ptr<Matrix>> copies(shrink_ > 1 ? 1 : 1 + (300 << 20) / backend_->matrix_bytes(shape));
    for (auto& copy : copies) copy = load(shape);
    for (const int batch : {1, 8, 16, 32, 64, 2048}) {
      const int rows = batch == 2048 ? batch / shrink_ : batch;
      const Bf16* in = filled(static_cast<size_t>(rows) * shape.columns);
      Bf16* out = filled(2 * static_cast<size_t>(rows) * shape.rows);
      const double seconds = time(static_cast<int>(copies.size()), [&](int i) {
        backend_->run(Linear{in, rows, copies[i].get(), nullptr, epilogue, out});
      });
      const std::string label = name + " x " + std::to_string(batch);
      if (batch == 2048) print(label + " (TFLOP/s)", 2e-12 * rows * shape.rows * shape.columns / seconds);
      if (batch != 2048) print(label + " (GB/s)", 1e-9 * static_cast<double>(backend_->matrix_bytes(shape)) / seconds);
    }
  }

  // For a 1080p image. With a bias or a float32 output, cuBLASLt may choose a slower kernel than the decoder gets.
  void encoder_product(const std::string& name, int outputs, int columns, Epilogue epilogue) {
    const int rows = 8160 / shrink_;
    const MatrixShape shape{round_up(outputs / shrink_, 8), round_up(columns / shrink_, 8)};
    const auto matrix = load(shape);
    const Linear op{filled(rows * shape.columns),
                    rows,
                    matrix.get(),
                    uploaded(std::vector(shape.rows, 0.1f)),
                    epilogue,
                    filled(2 * rows * shape.rows),
                    filled(shape.rows)};
    const double seconds = time(1, [&](int) { backend_->run(op); });
    print("encoder " + name + " (TFLOP/s)", 2e-12 * rows * shape.rows * shape.columns / seconds);
  }

  // A layer's products and norms as a decode step runs them, without its attention.
  void layer(int rows) {
    const int width = 4096 / shrink_, mlp = 12288 / shrink_;
    const auto qkv = load({6144 / shrink_, width, false, true}), output = load({width, width, false, true});
    const auto gate_up = load({2 * mlp, width, true, true}), down = load({width, mlp, false, true});
    Bf16 *attended = filled(rows * width), *narrow = filled(rows * width), *wide = filled(rows * mlp);
    float* residual = uploaded(std::vector<float>(rows * width));
    const Norm norm{residual, rows, width, uploaded(std::vector(width, 0.03f)), nullptr, 1e-6f, narrow};
    const double seconds = time(shrink_ > 1 ? 1 : 8, [&](int) {
      backend_->run_together({Linear{attended, rows, output.get(), nullptr, Epilogue::kAddF32, residual},
                              norm,
                              {narrow, rows, gate_up.get(), nullptr, Epilogue::kSwiGlu, wide}});
      backend_->run_together({Linear{wide, rows, down.get(), nullptr, Epilogue::kAddF32, residual},
                              norm,
                              {narrow, rows, qkv.get(), nullptr, Epilogue::kBf16, wide}});
    });
    print("a layer's products and norms x " + std::to_string(rows) + " (us)", 1e6 * seconds);
  }

  void attention(const std::string& name, HeadShape shape, int sequences, int rows, int length, bool causal) {
    const bool decodes = causal && rows <= 8;
    length = ceil_div(length, shrink_), rows = ceil_div(rows, shrink_);
    const int pages_each = ceil_div(length, kPageTokens), pages = sequences * pages_each;
    std::vector<int32_t> table(pages);
    std::iota(table.begin(), table.end(), 0);
    std::vector<Run> runs;
    for (int i = 0; i < sequences; ++i) runs.push_back({i * rows, rows, length, i * pages_each});
    const size_t cache_bytes = pages * backend_->kv_page_bytes(shape);
    const size_t values = static_cast<size_t>(sequences) * rows * shape.heads * shape.size;
    std::vector<Bf16*> layers(decodes && shrink_ == 1 ? 36 : 1);
    for (Bf16*& layer : layers) layer = filled(cache_bytes / sizeof(Bf16));
    Attention op{filled(values),
                 {nullptr, pages, shape},
                 uploaded(runs),
                 sequences,
                 rows == 1 && causal ? sequences : 0,
                 sequences * rows,
                 rows,
                 causal ? uploaded(table) : nullptr,
                 causal,
                 filled(values)};
    const double seconds = time(static_cast<int>(layers.size()), [&](int i) {
      op.cache.data = layers[i];
      backend_->run(op);
    });
    const double keys = causal ? length - rows / 2.0 : length;
    if (decodes) return print(name + " (us)", 1e6 * seconds);
    print(name + " (TFLOP/s)", 4e-12 * static_cast<double>(values) * keys / seconds);
  }

  void sample(const std::string& name, const SamplingParams& params) {
    std::vector<float> logits(kVocabulary / shrink_);
    for (size_t i = 0; i < logits.size(); ++i) logits[i] = 4 * to_float(noise_[i]) + to_float(noise_[i + 1]) / 256;
    const Sample op{uploaded(logits),
                    nullptr,
                    uploaded(std::vector{0}),
                    1,
                    0,
                    {static_cast<int32_t>(logits.size())},
                    uploaded(std::vector{Slot{params}}),
                    nullptr,
                    nullptr,
                    nullptr,
                    uploaded(std::vector<Sampled>(1))};
    print(name + " (us)", 1e6 * time(shrink_ > 1 ? 1 : 20, [&](int) { backend_->run(op); }));
  }

 private:
  std::unique_ptr<Matrix> load(MatrixShape shape) {
    return backend_->load_matrix(shape, [&](int first, int count, Bf16* out) {
      for (int row = 0; row < count; ++row) {
        std::copy_n(&noise_[(first + row) % 1024 * 1001], shape.columns, out + row * shape.columns);
      }
    });
  }

  // Seconds for each call of `work`: the median of five timings of a graph that makes `count` calls.
  double time(int count, const std::function<void(int)>& work) {
    const int key = next_key_++, launches = shrink_ > 1 ? 1 : 20;
    std::vector<double> seconds(shrink_ > 1 ? 1 : 5);
    const auto launch = [&](int times) {
      for (int n = 0; n < times; ++n) {
        backend_->replay(key, [&] {
          for (int i = 0; i < count; ++i) work(i);
        });
      }
      backend_->wait(backend_->mark());
    };
    launch(2);
    for (double& each : seconds) {
      const auto start = std::chrono::steady_clock::now();
      launch(launches);
      each = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches / count;
    }
    arrays_.clear();
    std::ranges::sort(seconds);
    return seconds[seconds.size() / 2];
  }

  // These last until the next timing ends.
  Bf16* filled(size_t count) {
    auto* data = reinterpret_cast<Bf16*>(arrays_.emplace_back(backend_->allocate(count * sizeof(Bf16))).get());
    for (size_t done = 0; done < count; done += noise_.size()) {
      backend_->upload(data + done, noise_.data(), std::min(noise_.size(), count - done) * sizeof(Bf16));
    }
    return data;
  }

  template <class T>
  T* uploaded(const std::vector<T>& values) {
    std::byte* data = arrays_.emplace_back(backend_->allocate(values.size() * sizeof(T))).get();
    backend_->upload(data, values.data(), values.size() * sizeof(T));
    return reinterpret_cast<T*>(data);
  }

  void print(const std::string& name, double value) {
    std::cout << (printed_++ ? ",\n\"" : "{\"") << name << "\": " << value << std::flush;
  }

  std::unique_ptr<Backend> backend_;
  int shrink_;
  std::vector<Bf16> noise_ = std::vector<Bf16>(1 << 21);
  std::vector<Memory> arrays_;
  int next_key_ = 0;
  int printed_ = 0;
};

void time_kernels(const std::string& format, const std::string& tuning, bool tiny) {
  Timer timer({.threads = 16,
               .quantization = format == "fp8" || format == "int4" ? format : "",
               .pack_weights = format == "packed",
               .tuning = tuning},
              tiny ? 64 : 1);
  timer.product("QKV", 6144, 4096, Epilogue::kBf16);
  timer.product("output", 4096, 4096, Epilogue::kAddF32);
  timer.product("gate and up", 24576, 4096, Epilogue::kSwiGlu);
  timer.product("down", 4096, 12288, Epilogue::kAddF32);
  for (const int rows : {1, 8}) timer.layer(rows);
  if (format == "bf16") {
    timer.encoder_product("QKV", 3456, 1152, Epilogue::kBf16);
    timer.encoder_product("output", 1152, 1152, Epilogue::kAddF32);
    timer.encoder_product("up", 4304, 1152, Epilogue::kGeluTanh);
    timer.encoder_product("down", 1152, 4304, Epilogue::kAddF32);
    timer.attention("encoder attention, 8160", kEncoderHeads, 1, 8160, 8160, false);
    timer.attention("encoder attention, 50176", kEncoderHeads, 1, 8448, 50176, false);
    timer.attention("prefill attention, 12544", kDecoderHeads, 1, 4096, 12544, true);
    timer.attention("decode attention, 1 x 1000", kDecoderHeads, 1, 1, 1000, true);
    timer.attention("decode attention, 1 x 12544", kDecoderHeads, 1, 1, 12544, true);
    timer.attention("five rows' attention, 1 x 12544", kDecoderHeads, 1, 5, 12544, true);
    timer.attention("decode attention, 16 x 2100", kDecoderHeads, 16, 1, 2100, true);
    timer.sample("greedy", {});
    timer.sample("top-k 20, top-p 0.8", {.temperature = 0.7f, .top_p = 0.8f, .top_k = 20});
    timer.sample("top-p 0.9", {.temperature = 1, .top_p = 0.9f});
  }
  std::cout << "}\n";
}

}  // namespace
}  // namespace swimbird

int main(int count, char** arguments) try {
  if (count != 4) throw std::invalid_argument("Usage: kernel_times bf16|packed|fp8|int4 TUNING full|tiny");
  swimbird::time_kernels(arguments[1], arguments[2], std::string(arguments[3]) == "tiny");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
