// Times the CPU kernels at the 8B's shapes, beside what the processor and its memory can do at best:
//   cpu_kernels [THREADS] [INSTRUCTION_SET] [plain,packed,int8,int4,attention]
#include <chrono>
#include <cstdio>
#include <numeric>
#include <random>

#include "backend/cpu/aligned_memory.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/panel_matrix.h"

namespace swimbird {
namespace {

using Clock = std::chrono::steady_clock;

// The best of many runs, since other processes only ever add time.
template <class Work>
double best_seconds(const Work& work) {
  double best = 1e9;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(200);
  for (int runs = 0; runs < 3 || Clock::now() < end; ++runs) {
    const Clock::time_point start = Clock::now();
    work();
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

std::vector<Bf16> noise(size_t count) {
  std::minstd_rand random;
  std::normal_distribution<float> normal(0, 0.5f);
  std::vector<Bf16> values(count);
  for (Bf16& value : values) value = to_bf16(normal(random));
  return values;
}

// One load for each cache line, in four streams a thread.
void time_memory(int threads) {
  constexpr size_t kWords = size_t{1} << 27, kLine = 8, kStreams = 4;
  const Memory memory = cpu::allocate_huge(kWords * sizeof(uint64_t));
  auto* words = reinterpret_cast<volatile uint64_t*>(memory.get());
  for (size_t i = 0; i < kWords; i += kLine) words[i] = i;
  cpu::ThreadPool pool(threads);
  const size_t stream = kWords / threads / kStreams - 1000;
  const double seconds = best_seconds([&] {
    pool.for_each(threads, kWords, [&](int task, int) {
      for (size_t i = 0; i < stream; i += kLine) {
        for (size_t s = 0; s < kStreams; ++s) static_cast<void>(+words[(task * kStreams + s) * stream + i]);
      }
    });
  });
  printf("%-44s %8.1f GB/s\n", "reading memory", kWords * sizeof(uint64_t) / seconds / 1e9);
}

void time_linear(Backend& backend, const char* name, MatrixShape shape, Epilogue epilogue, std::vector<int> batches) {
  static const std::vector<Bf16> in = noise(size_t{1140} * 4608);
  const auto read = [&](int first, int count, Bf16* out) {
    for (int row = 0; row < count; ++row)
      std::copy_n(&in[(first + row) * 199], shape.columns, out + row * shape.columns);
  };
  // Enough copies that none is still in a cache when its turn comes again.
  std::vector<std::unique_ptr<Matrix>> copies;
  const size_t bytes = backend.matrix_bytes(shape);
  while (copies.size() * bytes < size_t{300} << 20) copies.push_back(backend.load_matrix(shape, read));
  size_t turn = 0;
  for (const int rows : batches) {
    std::vector<float> out(static_cast<size_t>(rows) * shape.rows);
    const double seconds = best_seconds([&] {
      backend.run(Linear{in.data(), rows, copies[turn++ % copies.size()].get(), nullptr, epilogue, out.data()});
    });
    printf("%-32s %6d rows %8.1f GOP/s %6.1f GB/s\n", name, rows, 2e-9 * rows * shape.rows * shape.columns / seconds,
           static_cast<double>(bytes) / seconds / 1e9);
  }
}

void time_attention(Backend& backend, const char* name, HeadShape shape, int rows, int length, bool causal) {
  const int pages = ceil_div(length, kPageTokens);
  const size_t bytes = pages * backend.kv_page_bytes(shape);
  std::vector<Bf16> kv = noise(bytes / sizeof(Bf16)), q = noise(static_cast<size_t>(rows) * shape.heads * shape.size),
                    out = q;
  const Run run{0, rows, length, 0};
  const double seconds = best_seconds([&] {
    backend.run(Attention{q.data(), {kv.data(), pages, shape}, &run, 1, 0, rows, rows, nullptr, causal, out.data()});
  });
  const double keys = causal ? length - (rows - 1) / 2.0 : length;
  printf("%-32s %6d rows %8.1f GOP/s %6.1f GB/s\n", name, rows, 4e-9 * rows * keys * shape.heads * shape.size / seconds,
         static_cast<double>(bytes) / seconds / 1e9);
}

}  // namespace
}  // namespace swimbird

int main(int count, char** arguments) {
  using namespace swimbird;
  const int threads = count > 1 ? std::stoi(arguments[1]) : 1;
  const std::string only = count > 3 ? arguments[3] : "";
  const auto wanted = [&](const char* part) { return only.empty() || only.find(part) != std::string::npos; };
  const HeadShape decoder{32, 8, 128}, encoder{16, 16, 72};
  const auto open = [&](const std::string& part) {
    auto backend = make_cpu_backend(
        {.threads = threads, .quantization = part.starts_with("int") ? part : "", .pack_weights = part == "packed"},
        count > 2 ? arguments[2] : "");
    backend->reserve_workspace({3072, 1, size_t{3072} * 4608, 0, decoder, encoder, 32000, 1});
    printf("%s, %s\n", backend->info().name.c_str(), part.c_str());
    return backend;
  };

  time_memory(threads);
  for (const char* format : {"plain", "packed", "int8", "int4"}) {
    if (!wanted(format)) continue;
    const auto backend = open(format);
    time_linear(*backend, "decoder down", {4096, 12288, false, true}, Epilogue::kAddF32,
                {1, 2, 3, 4, 5, 6, 8, 16, 32, 300});
    time_linear(*backend, "decoder up", {24576, 4096, true, true}, Epilogue::kSwiGlu, {1, 8, 300});
    time_linear(*backend, "encoder up", {4304, 1152, false, true}, Epilogue::kGeluTanh, {1140});
    time_linear(*backend, "encoder down", {1152, 4304, false, true}, Epilogue::kAddF32, {1140});
  }
  if (wanted("attention")) {
    const auto backend = open("attention");
    time_attention(*backend, "encoder attention, 4,524 keys", encoder, 384, 4524, false);
    time_attention(*backend, "encoder attention, 32,160 keys", encoder, 384, 32160, false);
    time_attention(*backend, "prefill attention, 1,200 keys", decoder, 384, 1200, true);
    time_attention(*backend, "prefill attention, 8,000 keys", decoder, 384, 8000, true);
    for (const int rows : {1, 2, 3, 5}) {
      time_attention(*backend, "decode attention, 32,000 keys", decoder, rows, 32000, true);
    }
  }
}
