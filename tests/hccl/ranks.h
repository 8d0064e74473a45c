// Ranks as threads of this process, over loopback.
#pragma once

#include <gtest/gtest.h>

#include <csignal>
#include <functional>
#include <string_view>
#include <thread>
#include <vector>

#include "acl/acl.h"
#include "hccl/hccl.h"

#define ASSERT_DONE(call) ASSERT_EQ(call, HCCL_SUCCESS) << aclGetRecentErrMsg()
#define EXPECT_FAILS(call, status, text) EXPECT_TRUE(Failed(call, {status}, text))

inline testing::AssertionResult Failed(int status, std::initializer_list<int> expected,
                                       std::string_view text) {
  const std::string_view message = aclGetRecentErrMsg();
  for (const int allowed : expected) {
    if (status == allowed && message.find(text) != message.npos) return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << status << ", " << message;
}

struct Rank {
  int number;
  HcclComm comm;
  aclrtStream stream;
};

inline void OnThreads(int count, const std::function<void(int)>& body) {
  std::signal(SIGPIPE, SIG_IGN);  // Under a sanitizer, the library cannot hold it off.
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int number = 0; number < count; ++number) threads.emplace_back(body, number);
}

inline HcclRootInfo NewRootInfo() {
  HcclRootInfo root{};
  EXPECT_EQ(HcclGetRootInfo(&root), HCCL_SUCCESS) << aclGetRecentErrMsg();
  return root;
}

// Destroys each rank's communicator afterwards, unless the body has.
inline void OnRanks(int count, const std::function<void(const Rank&)>& body, int seconds = 60,
                    const HcclRootInfo& root = NewRootInfo()) {
  OnThreads(count, [&](int number) {
    const HcclCommConfig config = {.size = sizeof config, .hcclExecTimeOut = seconds};
    Rank rank = {number};
    ASSERT_DONE(HcclCommInitRootInfoConfig(count, &root, number, &config, &rank.comm));
    ASSERT_EQ(aclrtCreateStream(&rank.stream), ACL_SUCCESS);
    body(rank);
    HcclCommDestroy(rank.comm);
    aclrtDestroyStream(rank.stream);
  });
}
