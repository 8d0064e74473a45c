#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <latch>

#include "ranks.h"

extern "C" HcclResult HcclCommResume();

namespace {

using namespace std::chrono_literals;

constexpr HcclDataType kFloat = HCCL_DATA_TYPE_FP32;

class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

HcclResult Sum(const Rank& rank, size_t count, HcclReduceOp op = HCCL_REDUCE_SUM) {
  std::vector<float> values(count);
  return HcclAllReduce(values.data(), values.data(), count, kFloat, op, rank.comm, rank.stream);
}

// Those of this process.
std::vector<sockaddr_in> ListeningAddresses() {
  std::vector<sockaddr_in> addresses;
  for (int fd = 3; fd < 256; ++fd) {
    int listens = 0;
    socklen_t size = sizeof listens;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) != 0 || listens == 0) continue;
    size = sizeof(sockaddr_in);
    getsockname(fd, reinterpret_cast<sockaddr*>(&addresses.emplace_back()), &size);
  }
  return addresses;
}

TEST(Joining, ListensOnLoopbackAlone) {
  const HcclRootInfo root = NewRootInfo();
  const auto expect_loopback = [] {
    for (const sockaddr_in& address : ListeningAddresses()) {
      EXPECT_EQ(address.sin_family, AF_INET);
      EXPECT_STREQ(inet_ntoa(address.sin_addr), "127.0.0.1");
    }
  };
  ASSERT_EQ(ListeningAddresses().size(), 1U);
  expect_loopback();
  std::latch looked(2);
  const auto look = [&](const Rank&) {
    expect_loopback();
    looked.arrive_and_wait();
  };
  OnRanks(2, look, 60, root);
  EXPECT_TRUE(ListeningAddresses().empty());
}

TEST(Joining, TakesTheNamedInterface) {
  for (const char* name : {"=lo", "nothing,lo"}) {
    const Variable interface("HCCL_SOCKET_IFNAME", name);
    OnRanks(1, [](const Rank&) {});
  }
  HcclRootInfo root;
  for (const char* name : {"nothing", "=l"}) {
    const Variable interface("HCCL_SOCKET_IFNAME", name);
    EXPECT_FAILS(HcclGetRootInfo(&root), HCCL_E_BAD_ARGUMENT, "HCCL_SOCKET_IFNAME: expected");
  }
}

// The strangers call the port that this test has just opened, one after another.
TEST(Joining, OutlastsStrangers) {
  const HcclRootInfo root = NewRootInfo();
  const auto doors = ListeningAddresses();
  ASSERT_EQ(doors.size(), 1U);
  const auto* door = reinterpret_cast<const sockaddr*>(doors.data());
  const auto call = [&](const void* bytes, size_t size, bool resets) {
    for (int tries = 0; tries < 5000; ++tries, std::this_thread::sleep_for(2ms)) {
      const int fd = socket(AF_INET, SOCK_STREAM, 0);
      const linger abrupt = {resets, 0};
      setsockopt(fd, SOL_SOCKET, SO_LINGER, &abrupt, sizeof abrupt);
      const bool in = connect(fd, door, sizeof doors[0]) == 0;
      if (in && size > 0) send(fd, bytes, size, MSG_NOSIGNAL);
      if (in && !resets) std::this_thread::sleep_for(20ms);
      close(fd);
      if (in) return;
    }
    ADD_FAILURE() << "the port stayed closed";
  };
  OnThreads(2, [&](int number) {
    if (number == 1) {
      for (int k = 0; k < 5; ++k) call(nullptr, 0, true);
      const std::string text(500, 'x');
      call(text.data(), text.size(), false);
      // Gloo's own preamble, of a message that nobody expects.
      const uint64_t unexpected[8] = {64, 1, 77, 0, 16, 0};
      call(unexpected, sizeof unexpected, false);
    }
    Rank rank = {number};
    ASSERT_DONE(HcclCommInitRootInfo(2, &root, number, &rank.comm));
    ASSERT_DONE(Sum(rank, 3));
    ASSERT_DONE(HcclCommDestroy(rank.comm));
  });
}

TEST(Joining, NamesTheRankThatNeverCame) {
  const Variable limit("HCCL_CONNECT_TIMEOUT", "1");
  const HcclRootInfo root = NewRootInfo();
  OnThreads(2, [&](int number) {
    HcclComm comm = nullptr;
    EXPECT_TRUE(Failed(HcclCommInitRootInfo(3, &root, number * 2, &comm),
                       {HCCL_E_TIMED_OUT, HCCL_E_LOST_RANK},
                       number == 0 ? "rank 1 did not join within 1 s (HCCL_CONNECT" : "rank 0"));
  });
}

TEST(Joining, RefusesRanksThatCountDifferently) {
  const HcclRootInfo root = NewRootInfo();
  OnThreads(2, [&](int number) {
    HcclComm comm = nullptr;
    EXPECT_FAILS(HcclCommInitRootInfo(2 + number, &root, number, &comm), HCCL_E_MISMATCH,
                 "rank 0 has 2 ranks, and rank 1 has 3");
  });
  HcclComm comm = nullptr;
  EXPECT_FAILS(HcclCommInitRootInfo(2, &root, 0, &comm), HCCL_E_BAD_ARGUMENT, "has not used");
  const HcclRootInfo blank{};
  EXPECT_FAILS(HcclCommInitRootInfo(2, &blank, 1, &comm), HCCL_E_BAD_ARGUMENT, "rootInfo: ");
  EXPECT_FAILS(HcclCommInitRootInfo(2, &root, 2, &comm), HCCL_E_BAD_ARGUMENT, "rank: ");
}

TEST(Ranks, ThatDisagreeGetAnError) {
  const std::function<HcclResult(const Rank&)> calls[] = {
      [](const Rank& rank) { return Sum(rank, rank.number); },
      [](const Rank& rank) { return Sum(rank, 100'000 + rank.number); },
      [](const Rank& rank) { return Sum(rank, 5, static_cast<HcclReduceOp>(rank.number)); }};
  for (const auto& call : calls) {
    std::atomic<int> told_why = 0;
    OnRanks(2, [&](const Rank& rank) {
      const HcclResult status = call(rank);
      EXPECT_TRUE(Failed(status, {HCCL_E_MISMATCH, HCCL_E_LOST_RANK}, "HcclAllReduce: "));
      told_why += status == HCCL_E_MISMATCH;
      EXPECT_FAILS(Sum(rank, 1), status, "failed earlier");
    });
    EXPECT_GT(told_why, 0);
  }
}

TEST(Ranks, ThatReceiveAnotherSizeGetAnErrorWhenTheyWait) {
  OnRanks(2, [](const Rank& rank) {
    float values[3] = {};
    if (rank.number == 0) {
      ASSERT_DONE(HcclSend(values, 3, kFloat, 1, rank.comm, rank.stream));
      return;
    }
    ASSERT_DONE(HcclRecv(values, 2, kFloat, 0, rank.comm, rank.stream));
    EXPECT_FAILS(aclrtSynchronizeStream(rank.stream), ACL_ERROR_INTERNAL_ERROR,
                 "HcclRecv: the ranks disagree: rank 0 sent 12 bytes, and this rank expected 8");
    EXPECT_EQ(aclrtSynchronizeStream(rank.stream), ACL_SUCCESS);
  });
}

TEST(Ranks, ThatLeaveGiveTheOthersAnError) {
  OnRanks(3, [](const Rank& rank) {
    if (rank.number == 1) return;
    EXPECT_FAILS(Sum(rank, 500'000), HCCL_E_LOST_RANK, "lost the connection");
  });
}

TEST(Ranks, ThatLeaveBeforeTheyReceiveFailTheSendersDestroy) {
  std::latch sent(2);
  OnRanks(2, [&](const Rank& rank) {
    const std::vector<float> values(100'000);
    if (rank.number == 1) return sent.arrive_and_wait();
    EXPECT_EQ(HcclSend(values.data(), values.size(), kFloat, 1, rank.comm, rank.stream), 0);
    sent.arrive_and_wait();
    EXPECT_FAILS(HcclCommDestroy(rank.comm), HCCL_E_LOST_RANK, "connection to rank 1");
  });
}

TEST(Ranks, ThatAreSilentTimeOut) {
  std::latch failed(2);
  const auto body = [&](const Rank& rank) {
    if (rank.number == 0) {
      EXPECT_FAILS(Sum(rank, 1), HCCL_E_TIMED_OUT, "rank 1 did not answer within 1 s");
    }
    failed.arrive_and_wait();
  };
  OnRanks(2, body, 1);
}

TEST(Destroying, EndsAWaitOnAnotherThread) {
  std::latch failed(2);
  OnRanks(2, [&](const Rank& rank) {
    if (rank.number == 0) {
      const std::jthread watchdog([&] {
        std::this_thread::sleep_for(30ms);
        HcclCommDestroy(rank.comm);
      });
      EXPECT_TRUE(Failed(Sum(rank, 1), {HCCL_E_LOST_RANK, HCCL_E_BAD_ARGUMENT}, "destroyed"));
    }
    failed.arrive_and_wait();
  });
}

TEST(BadArguments, AreRefusedAndHarmNothing) {
  OnRanks(1, [](const Rank& rank) {
    const auto [me, comm, stream] = rank;
    float x = 0;
    void* block = nullptr;
    ASSERT_EQ(aclrtMalloc(&block, 8, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
    constexpr HcclResult kBad = HCCL_E_BAD_ARGUMENT;
    EXPECT_FAILS(HcclBroadcast(block, 3, kFloat, 0, comm, stream), kBad,
                 "HcclBroadcast: buf: expected memory inside");
    EXPECT_FAILS(HcclBroadcast(nullptr, 1, kFloat, 0, comm, stream), kBad, "buf: expected a");
    EXPECT_FAILS(HcclBroadcast(&x, UINT64_MAX, kFloat, 0, comm, stream), kBad, "buf: expected a");
    EXPECT_FAILS(HcclBroadcast(&x, 1, kFloat, 1, comm, stream), kBad, "root: expected 0 to 0");
    EXPECT_FAILS(HcclBroadcast(&x, 1, HcclDataType(99), 0, comm, stream), kBad, "dataType: ");
    EXPECT_FAILS(HcclBroadcast(&x, 1, kFloat, 0, &x, stream), kBad, "comm: ");
    EXPECT_FAILS(HcclBroadcast(&x, 1, kFloat, 0, comm, &x), kBad, "stream: ");
    EXPECT_FAILS(HcclSend(&x, 1, kFloat, 1, comm, stream), kBad, "destRank: ");
    EXPECT_FAILS(HcclAllGatherV(&x, 1, &x, nullptr, &x, kFloat, comm, stream), kBad, "recvCounts");
    EXPECT_FAILS(HcclAlltoAll(&x, 1, kFloat, block, 2, kFloat, comm, stream), kBad, "own part");
    EXPECT_FAILS(Sum(rank, 1, HcclReduceOp(4)), kBad, "op: ");
    EXPECT_FAILS(HcclGroupEnd(), kBad, "HcclGroupStart first");
    EXPECT_FAILS(HcclAllReduce(&x, &x, 1, HCCL_DATA_TYPE_FP8E4M3, HCCL_REDUCE_SUM, comm, stream),
                 HCCL_E_UNSUPPORTED, "8-bit floats");
    EXPECT_FAILS(HcclCommResume(), HCCL_E_UNSUPPORTED, "HcclCommResume: not supported");
    ASSERT_DONE(Sum(rank, 1));
    aclrtFree(block);
  });
}

}  // namespace
