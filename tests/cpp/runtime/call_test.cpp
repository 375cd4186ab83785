#include "runtime/call.h"

#include <gtest/gtest.h>

namespace nybble::runtime {
namespace {

class Call : public testing::Test {
 protected:
  Outcome run(Entry entry) { return call(entry, nullptr, results, owners); }
  int64_t held_bytes() const { return buffer_counts().live_bytes - before_; }

  View results[2]{};
  Buffer owners[2];

 private:
  int64_t before_ = buffer_counts().live_bytes;
};

TEST_F(Call, HandsOverResultsAndLeavesDestinations) {
  int destination = 0;
  results[1].data = &destination;
  run([](Context* context, const View*, View* out) -> Status {
    void* temporary = context->allocate(context, 4096);
    out[0].data = context->allocate(context, 64);
    context->release(context, temporary);
    return 0;
  });
  EXPECT_EQ(owners[0].get(), results[0].data);
  EXPECT_FALSE(owners[1]);
  EXPECT_EQ(held_bytes(), 64);
}

TEST_F(Call, FreesWhatAFailureHolds) {
  Outcome outcome = run([](Context* context, const View*, View* out) -> Status {
    out[0].data = context->allocate(context, 1000);
    context->retain(context, context->allocate(context, 1 << 20));
    context->failure_sizes[7] = 42;
    return 3;
  });
  EXPECT_EQ(outcome.status, 3);
  EXPECT_EQ(outcome.failure_sizes[7], 42);
  EXPECT_EQ(held_bytes(), 0);
}

TEST_F(Call, CopiesOnlyASharedBuffer) {
  run([](Context* context, const View*, View* out) -> Status {
    void* buffer = context->allocate(context, 4);
    *static_cast<int*>(buffer) = 7;
    EXPECT_EQ(context->make_unique(context, buffer, 4), buffer);
    context->retain(context, buffer);
    out[0].data = buffer;
    out[1].data = context->make_unique(context, buffer, 4);
    return 0;
  });
  EXPECT_NE(owners[0], owners[1]);
  EXPECT_EQ(*static_cast<int*>(owners[1].get()), 7);
}

TEST_F(Call, KeepsABufferReturnedTwiceUntilBothAreFreed) {
  run([](Context* context, const View*, View* out) -> Status {
    out[0].data = out[1].data = context->allocate(context, 64);
    context->retain(context, out[0].data);
    return 0;
  });
  owners[0].reset();
  EXPECT_EQ(held_bytes(), 64);
  owners[1].reset();
  EXPECT_EQ(held_bytes(), 0);
}

}  // namespace
}  // namespace nybble::runtime
