#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ranks.h"

namespace {

using Words = std::vector<int32_t>;
using Counts = std::vector<uint64_t>;
constexpr HcclDataType kInt = HCCL_DATA_TYPE_INT32;

// Word i of rank r is 7 i + 1000003 r. These are sums of `ranks` of them, from rank `lowest` on.
Words SumsOf(int ranks, size_t count, size_t first = 0, int lowest = 0) {
  Words sums(count);
  int32_t* sum = sums.data();
  const int of_ranks = 1000003 * (ranks * lowest + ranks * (ranks - 1) / 2);
  for (size_t i = 0; i < count; ++i) sum[i] = 7 * ranks * static_cast<int>(first + i) + of_ranks;
  return sums;
}

Words WordsOf(int rank, size_t count, size_t first = 0) { return SumsOf(1, count, first, rank); }

bool Holds(const Words& buffer, size_t first, const Words& expected) {
  return std::equal(expected.begin(), expected.end(), buffer.data() + first);
}

class Collectives : public testing::TestWithParam<int> {};

// The counts lie on both sides of an envelope's room, of a round, and of sharing the work.
TEST_P(Collectives, GiveEachRankItsResult) {
  const int ranks = GetParam();
  OnRanks(ranks, [&](const Rank& rank) {
    const auto [me, comm, stream] = rank;
    const int root = ranks - 1;
    for (const size_t count : {0, 1, 16384, 16385, ranks == 3 ? 1'600'003 : 2'100'001}) {
      const Words mine = WordsOf(me, count);
      const Words sums = SumsOf(ranks, count);
      for (const size_t shift : {size_t{0}, size_t{1}, count}) {  // In place, overlapping, apart.
        Words both = mine;
        both.resize(count + shift);
        ASSERT_DONE(HcclAllReduce(both.data(), both.data() + shift, count, kInt, HCCL_REDUCE_SUM,
                                  comm, stream));
        EXPECT_TRUE(Holds(both, shift, sums)) << count << " shifted by " << shift;
      }

      Words words = mine;
      ASSERT_DONE(
          HcclReduce(words.data(), words.data(), count, kInt, HCCL_REDUCE_SUM, root, comm, stream));
      EXPECT_TRUE(words == (me == root ? sums : mine)) << count;

      words = mine;
      ASSERT_DONE(HcclBroadcast(words.data(), count, kInt, root, comm, stream));
      EXPECT_TRUE(words == WordsOf(root, count)) << count;

      // From here on each rank has a part, and the result overlaps those of other ranks.
      const size_t part = count / ranks;
      const size_t shift = part > 0 && ranks > 1 ? 1 : 0;
      words = mine;
      ASSERT_DONE(HcclReduceScatter(words.data(), words.data() + shift, part, kInt, HCCL_REDUCE_SUM,
                                    comm, stream));
      EXPECT_TRUE(Holds(words, shift, SumsOf(ranks, part, me * part))) << count;

      words = mine;
      ASSERT_DONE(HcclScatter(me == root ? words.data() : nullptr, words.data(), part, kInt, root,
                              comm, stream));
      EXPECT_TRUE(Holds(words, 0, WordsOf(root, part, me * part))) << count;

      words = mine;
      ASSERT_DONE(HcclAllGather(words.data(), words.data(), part, kInt, comm, stream));
      for (int r = 0; r < ranks; ++r) EXPECT_TRUE(Holds(words, r * part, WordsOf(r, part)));

      words = mine;
      ASSERT_DONE(HcclAlltoAll(words.data(), part, kInt, words.data(), part, kInt, comm, stream));
      for (int r = 0; r < ranks; ++r) {
        EXPECT_TRUE(Holds(words, r * part, WordsOf(r, part, me * part))) << count;
      }
    }
  });
}
INSTANTIATE_TEST_SUITE_P(Of, Collectives, testing::Values(1, 2, 3));

TEST(UnevenCollectives, FollowCountsAndDisplacements) {
  OnRanks(3, [](const Rank& rank) {
    const auto [me, comm, stream] = rank;
    const Counts counts = {600'000, 0, 5};
    const Counts firsts = {9, 0, 2};
    const Words mine = WordsOf(me, 600'009);
    Words words(counts[me]);
    ASSERT_DONE(HcclReduceScatterV(mine.data(), counts.data(), firsts.data(), words.data(),
                                   counts[me], kInt, HCCL_REDUCE_SUM, comm, stream));
    EXPECT_TRUE(words == SumsOf(3, counts[me], firsts[me]));

    words.assign(mine.size(), -1);
    ASSERT_DONE(HcclAllGatherV(mine.data(), counts[me], words.data(), counts.data(), firsts.data(),
                               kInt, comm, stream));
    for (int r = 0; r < 3; ++r) EXPECT_TRUE(Holds(words, firsts[r], WordsOf(r, counts[r])));
    EXPECT_EQ(std::count(words.begin(), words.end(), -1), 4);

    const uint64_t matrix[3][3] = {{1, 0, 20000}, {4, 2, 0}, {3, 7, 0}};
    const Counts column = {matrix[0][me], matrix[1][me], matrix[2][me]};
    Words expected;
    for (int r = 0; r < 3; ++r) {
      const Words part = WordsOf(r, column[r], std::reduce(matrix[r], matrix[r] + me));
      expected.insert(expected.end(), part.begin(), part.end());
    }
    words.assign(expected.size(), -1);
    ASSERT_DONE(HcclAlltoAllVC(mine.data(), matrix, kInt, words.data(), kInt, comm, stream));
    EXPECT_TRUE(words == expected);

    const Counts sent_from = {0, matrix[me][0], matrix[me][0] + matrix[me][1]};
    const Counts received_at = {0, column[0], column[0] + column[1]};
    words.assign(expected.size(), -1);
    ASSERT_DONE(HcclAlltoAllV(mine.data(), matrix[me], sent_from.data(), kInt, words.data(),
                              column.data(), received_at.data(), kInt, comm, stream));
    EXPECT_TRUE(words == expected);
  });
}

// terms[r] is rank r's, and results[op] is for sum, product, maximum and minimum.
template <class T>
void ExpectReductions(const Rank& rank, HcclDataType dtype, std::array<T, 3> terms,
                      std::array<T, 4> results) {
  for (int op = 0; op < 4; ++op) {
    T values[1030];
    for (T& value : values) value = terms[rank.number];
    ASSERT_DONE(HcclAllReduce(values, values, std::size(values), dtype,
                              static_cast<HcclReduceOp>(op), rank.comm, rank.stream));
    for (const T value : {values[0], values[1029]}) {
      EXPECT_TRUE(value == results[op] || (std::isnan(value) && std::isnan(results[op])))
          << "dtype " << dtype << ", op " << op << " gave " << +value;
    }
  }
}

TEST(Reductions, WrapRoundOnceAndKeepNan) {
  OnRanks(3, [](const Rank& rank) {
    ExpectReductions<int8_t>(rank, HCCL_DATA_TYPE_INT8, {100, -3, 50}, {-109, 104, 100, -3});
    ExpectReductions<uint8_t>(rank, HCCL_DATA_TYPE_UINT8, {200, 3, 60}, {7, 160, 200, 3});
    ExpectReductions<int16_t>(rank, HCCL_DATA_TYPE_INT16, {-2, 300, 5}, {303, -3000, 300, -2});
    ExpectReductions<uint16_t>(rank, HCCL_DATA_TYPE_UINT16, {65535, 65535, 3}, {1, 3, 65535, 3});
    ExpectReductions<int32_t>(rank, kInt, {-2, 70000, 5}, {70003, -700000, 70000, -2});
    ExpectReductions<uint32_t>(rank, HCCL_DATA_TYPE_UINT32, {2, ~0U, 1}, {2, ~1U, ~0U, 1});
    constexpr int64_t kBig = (int64_t{1} << 60) + 1;
    ExpectReductions<int64_t>(rank, HCCL_DATA_TYPE_INT64, {kBig, -1, 2},
                              {kBig + 1, -2 * kBig, kBig, -1});
    ExpectReductions<uint64_t>(rank, HCCL_DATA_TYPE_UINT64, {2, ~0UL, 1}, {2, ~1UL, ~0UL, 1});
    ExpectReductions<double>(rank, HCCL_DATA_TYPE_FP64, {1, 0x1p-40, -2},
                             {0x1p-40 - 1, -0x1p-39, 1, -2});
    // In another order the sum would be 1.
    ExpectReductions<float>(rank, HCCL_DATA_TYPE_FP32, {1, 0x1p30, -0x1p30},
                            {0, -0x1p60, 0x1p30, -0x1p30});
    ExpectReductions<float>(rank, HCCL_DATA_TYPE_FP32, {1, NAN, 2}, {NAN, NAN, NAN, NAN});
    ExpectReductions<float>(rank, HCCL_DATA_TYPE_FP32, {NAN, 1, 2}, {NAN, NAN, NAN, NAN});
    // 256 + 1 + 1 and 2048 + 1 + 1, whose ones would be lost to rounding after each step.
    ExpectReductions<uint16_t>(rank, HCCL_DATA_TYPE_BFP16, {0x4380, 0x3f80, 0x3f80},
                               {0x4381, 0x4380, 0x4380, 0x3f80});
    ExpectReductions<uint16_t>(rank, HCCL_DATA_TYPE_FP16, {0x6800, 0x3c00, 0x3c00},
                               {0x6801, 0x6800, 0x6800, 0x3c00});
  });
}

TEST(Messages, ArriveInOrderWhicheverSideStarts) {
  OnRanks(2, [](const Rank& rank) {
    const auto [me, comm, stream] = rank;
    const size_t counts[] = {2'000'000, 0, 3, 20'000, 20'000};
    for (const bool receive_first : {false, true}) {
      std::vector<Words> received;
      for (const bool receives : {receive_first, !receive_first}) {
        for (size_t k = 0; k < std::size(counts); ++k) {
          if (receives) {
            ASSERT_DONE(HcclRecv(received.emplace_back(counts[k]).data(), counts[k], kInt, 1 - me,
                                 comm, stream));
          } else {  // Its buffer is gone at once.
            ASSERT_DONE(
                HcclSend(WordsOf(me, counts[k], k).data(), counts[k], kInt, 1 - me, comm, stream));
          }
        }
      }
      ASSERT_EQ(aclrtSynchronizeStream(stream), ACL_SUCCESS);
      for (size_t k = 0; k < std::size(counts); ++k) {
        EXPECT_TRUE(received[k] == WordsOf(1 - me, counts[k], k)) << k;
      }
    }
  });
}

TEST(Messages, HoldBackTheStreamsEventsAndLaterWork) {
  OnRanks(1, [](const Rank& rank) {
    int32_t received = 0;
    int32_t copied = 0;
    ASSERT_DONE(HcclRecv(&received, 1, kInt, 0, rank.comm, rank.stream));
    aclrtEvent event = nullptr;
    aclrtCreateEvent(&event);
    aclrtRecordEvent(event, rank.stream);
    aclrtEventRecordedStatus status{};
    aclrtQueryEventStatus(event, &status);
    EXPECT_EQ(status, ACL_EVENT_RECORDED_STATUS_NOT_READY);

    const std::jthread late([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(30));
      const int32_t sent = 42;
      ASSERT_DONE(HcclSend(&sent, 1, kInt, 0, rank.comm, nullptr));
    });
    aclrtMemcpyAsync(&copied, 4, &received, 4, ACL_MEMCPY_DEVICE_TO_DEVICE, rank.stream);
    EXPECT_EQ(copied, 42);
    aclrtQueryEventStatus(event, &status);
    EXPECT_EQ(status, ACL_EVENT_RECORDED_STATUS_COMPLETE);
    aclrtDestroyEvent(event);
  });
}

TEST(Messages, AreForwardedOnlyOnceTheyHaveArrivedAndOutliveTheirSender) {
  OnRanks(3, [](const Rank& rank) {
    const auto [me, comm, stream] = rank;
    Words words = WordsOf(me, 1'000'000);
    if (me != 1) std::this_thread::sleep_for(std::chrono::milliseconds(me == 0 ? 20 : 80));
    if (me > 0) {
      ASSERT_DONE(HcclRecv(words.data(), words.size(), kInt, me - 1, comm, stream));
    }
    if (me < 2) {
      ASSERT_DONE(HcclSend(words.data(), words.size(), kInt, me + 1, comm, stream));
    }
    ASSERT_EQ(aclrtSynchronizeStream(stream), ACL_SUCCESS) << aclGetRecentErrMsg();
    EXPECT_TRUE(words == WordsOf(0, words.size()));
  });
}

TEST(Messages, OfABatchOrAGroupMaySwapABuffer) {
  OnRanks(2, [](const Rank& rank) {
    const auto [me, comm, stream] = rank;
    const auto peer = static_cast<uint32_t>(1 - me);
    int32_t word = me;
    const HcclSendRecvItem items[] = {{HCCL_RECV, &word, 1, kInt, peer},
                                      {HCCL_SEND, &word, 1, kInt, peer}};
    ASSERT_DONE(HcclBatchSendRecv(items, 2, comm, stream));
    aclrtSynchronizeStream(stream);
    EXPECT_EQ(word, 1 - me);

    ASSERT_DONE(HcclGroupStart());
    ASSERT_DONE(HcclGroupStart());
    ASSERT_DONE(HcclRecv(&word, 1, kInt, peer, comm, stream));
    ASSERT_DONE(HcclGroupEnd());
    ASSERT_DONE(HcclSend(&word, 1, kInt, peer, comm, stream));
    ASSERT_DONE(HcclGroupEnd());
    aclrtSynchronizeStream(stream);
    EXPECT_EQ(word, me);
  });
}

}  // namespace
