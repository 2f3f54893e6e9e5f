#include <gtest/gtest.h>

#include "test/engine/simulation.h"

namespace swimbird::test {
namespace {

// The encoder has two stages, and gets through 256 patches of one in a step.
class SchedulerTest : public testing::Test, protected Simulation {
 protected:
  SchedulerTest()
      : Simulation(
            {.kv_pages = 200, .max_sequences = 8, .max_rows = 64, .rows_beside_decode = 16, .max_exported_tokens = 40},
            {2, [](int, int) { return 1.0; }, 256, 256, {400}, /*pool_pages=*/28}) {}

  SequencePtr add(const Request& request) { return Simulation::add(request).front(); }

  // Returns the rows that it took.
  int drain() {
    const int before = rows;
    while (!step().empty()) continue;
    return rows - before;
  }

  static Request about_picture(unsigned picture, unsigned question, int side = 15) {
    Request request;
    add_text(request, 5, 0);
    add_image(request, side, side, picture);
    add_text(request, 20, question);
    return request;
  }
};

TEST_F(SchedulerTest, StreamsMoveInEveryStepOfALargeImage) {
  Request stream;
  add_text(stream, 3, 9);
  stream.max_tokens = 1000;
  add(stream);
  step();
  const SequencePtr large = add(about_picture(0, 0, 20));
  int encoder_steps = 0;
  while (large->state.generated == 0) {
    const Plan plan = step();
    ASSERT_EQ(plan.decode_rows, 1);
    ASSERT_LE(plan.rows.size(), 1u + 16);
    ASSERT_LE(plan.encoder_chunks.size(), 3u);
    encoder_steps += !plan.encoder_chunks.empty();
  }
  EXPECT_GE(encoder_steps, 2 * 1600 / 256);
}

TEST_F(SchedulerTest, TheFewWordsBeforeAPictureTakeNoStepOfTheirOwn) {
  add(about_picture(0, 0));
  Plan plan = step();
  while (plan.rows.empty()) plan = step();
  EXPECT_EQ(plan.rows.size(), 64u);
}

TEST_F(SchedulerTest, SamplesOfOnePromptShareItsPrefill) {
  Request request = about_picture(0, 0);
  request.seeds.resize(4);
  const int length = static_cast<int>(request.prompt.size());
  for (int i = 0; i < 2; ++i) add(request);
  EXPECT_LE(drain(), length + 7 * kPageTokens);
  EXPECT_EQ(scheduler.stats().images_encoded, 1);
}

TEST_F(SchedulerTest, ANewQuestionSkipsTheEncoderEvenAfterThePictureIsEvicted) {
  for (const unsigned picture : {0, 1, 2}) {  // the pool has room for one
    add(about_picture(picture, 0));
    drain();
  }
  for (const unsigned picture : {0, 1, 2}) {
    add(about_picture(picture, 1));
    EXPECT_LT(drain(), 21 + kPageTokens);
  }
  EXPECT_EQ(scheduler.stats().images_encoded, 3);
}

TEST_F(SchedulerTest, ScopesAndPicturesShareNothing) {
  Request request = about_picture(0, 0);
  const int length = static_cast<int>(request.prompt.size());
  add(request);
  drain();
  add(about_picture(1, 0));
  EXPECT_EQ(drain(), length);
  request.cache_scope = "another key";
  add(request);
  EXPECT_EQ(drain(), length);
  EXPECT_EQ(scheduler.stats().images_encoded, 3);
}

TEST_F(SchedulerTest, EncodingStopsWhenTheLastOneWaitingLeaves) {
  const SequencePtr first = add(about_picture(0, 0)), second = add(about_picture(0, 1));
  step();
  step();
  scheduler.remove(first);
  EXPECT_EQ(step().encoder_chunks.at(0).begins, nullptr);
  scheduler.remove(second);
  EXPECT_TRUE(step().empty());
  add(about_picture(0, 0));
  EXPECT_NE(step().encoder_chunks.at(0).begins, nullptr) << "a half-encoded image must start again";
}

TEST_F(SchedulerTest, ExportsEachImageTokenOnceAndWithinTheLimitBeforeSampling) {
  std::mt19937 random(8);
  std::map<std::shared_ptr<OpenRequest>, std::vector<int>> missing;  // tokens of each image
  for (int i = 0; i < 40; ++i) {
    Request request = random_request(random);
    request.max_tokens = 1;
    request.seeds = {0};
    std::vector<int>& tokens = missing[add(request)->request];
    for (const PromptImage& image : request.images) tokens.push_back(request.return_latent_maps ? image.tokens() : 0);
  }
  int full_steps = 0;
  while (!missing.empty()) {
    const Plan plan = step();
    ASSERT_FALSE(plan.empty());
    int tokens = 0;
    for (const ImageExport& part : plan.exports) {
      int& left = missing.at(part.request)[part.index];
      ASSERT_EQ(part.first_token, part.image->tokens - left);
      left -= part.tokens;
      tokens += part.tokens;
    }
    ASSERT_LE(tokens, 40);
    full_steps += tokens >= 20;
    for (const Output& output : plan.outputs) {
      const auto& request = output.sequence->request;
      ASSERT_EQ(missing.extract(request).mapped(), std::vector<int>(request->images.size()));
    }
  }
  EXPECT_GT(full_steps, 0);
}

TEST_F(SchedulerTest, PositionsResumeAfterAnImagesLongerSide) {
  Request request;
  add_text(request, 2, 0);
  add_image(request, 2, 3, 0);
  add(request);
  const std::vector<Row> planned = step().rows;
  const auto position = [&](int row) { return std::to_array(planned.at(row).position); };
  EXPECT_EQ(position(1), (std::array{1, 1, 1}));
  EXPECT_EQ(position(2), (std::array{2, 2, 2}));
  EXPECT_EQ(position(7), (std::array{2, 3, 4}));
  EXPECT_EQ(position(8), (std::array{5, 5, 5}));
}

}  // namespace
}  // namespace swimbird::test
