#include "fuzz/trial.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "acl/acl.h"
#include "support/number.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

// Both go on when libFuzzer's timer interrupts them.
void Send(int socket, const void* data, size_t size) {
  for (size_t sent = 0; sent < size;) {
    const ssize_t more =
        TEMP_FAILURE_RETRY(write(socket, static_cast<const char*>(data) + sent, size - sent));
    if (more <= 0) return;
    sent += more;
  }
}

std::string ReceiveLine(int socket) {
  std::string line;
  for (char next = 0; TEMP_FAILURE_RETRY(read(socket, &next, 1)) == 1; line += next) {
    if (next == '\n') return line;
  }
  return "the judge has gone";
}

// Sends the settings, the call and its buffers, before and after, to judge.py. It answers with a
// line, which is empty if the results are right.
std::string AskTheJudge(const AnyCall& call, const std::vector<Bytes>& before) {
  static const char* const number = std::getenv("OPSNN_TEST_JUDGE");
  if (number == nullptr) return "";
  const int socket = std::atoi(number);
  const std::string head = std::string(std::getenv("OPSNN_ISA")) + " " +
                           std::getenv("OPSNN_DISABLE") + "\n" + call.Describe() + "\n";
  Send(socket, head.data(), head.size());
  for (const Bytes& bytes : before) Send(socket, bytes.data(), bytes.size());
  for (const Bytes* bytes : call.Buffers()) Send(socket, bytes->data(), bytes->size());
  return ReceiveLine(socket);
}

void Announce(const AnyCall& call) {
  if (std::getenv("OPSNN_TEST_VERBOSE") != nullptr)
    std::fprintf(stderr, "%s\n", call.Describe().c_str());
}

// Planning must neither overflow nor allocate by the element.
Verdict TryPlanning(const AnyCall& call) {
  Announce(call);
  uint64_t bytes = 0;
  aclOpExecutor* executor = nullptr;
  const aclnnStatus status = PackedCall(call).Plan(&bytes, &executor);
  aclDestroyAclOpExecutor(executor);
  if (status == ACLNN_ERR_PARAM_INVALID || (status == ACLNN_SUCCESS && bytes <= INT64_MAX))
    return {};
  const char* what = status == ACLNN_SUCCESS ? "the workspace overflows" : aclGetRecentErrMsg();
  return {false, std::string(what) + "\n  on any processor: " + call.Describe()};
}

// A program may plan first, and give the tensors their addresses later.
AnyCall WithoutData(AnyCall call) {
  for (AnyCall::Argument& argument : call.arguments) {
    for (AnyCall::View& view : argument.views) view.has_data = false;
  }
  return call;
}

// GroupNorm's last two outputs, its statistics, may share memory, and the last to write wins.
bool IsSpoilt(const AnyCall& call, size_t p) {
  if (call.signature->name != "GroupNorm" || p + 2 < call.arguments.size()) return false;
  const AnyCall::Argument &mean = call.arguments.end()[-2], &rstd = call.arguments.back();
  return !mean.null && !rstd.null && mean.views[0].memory == rstd.views[0].memory;
}

// The buffers, less what is not promised: a spoilt output, and the sign and payload of a NaN.
std::vector<Bytes> DefinedContents(const AnyCall& call) {
  const std::vector<Bytes*> buffers = call.Buffers();
  std::vector<Bytes> contents = call.Contents();
  for (size_t p = 0; p < call.arguments.size(); ++p) {
    if (call.arguments[p].null || !call.signature->parameters[p].writes) continue;
    const bool spoilt = IsSpoilt(call, p);
    for (const AnyCall::View& view : call.arguments[p].views) {
      if (!IsFloat(view.dtype)) continue;
      Bytes& bytes = contents[std::ranges::find(buffers, view.memory.get()) - buffers.begin()];
      const size_t size = aclDataTypeSize(view.dtype);
      for (const int64_t position : Layout{view.shape, view.strides, view.offset}.Positions()) {
        unsigned char* const element = bytes.data() + view.skipped_bytes + position * size;
        if (spoilt || std::isnan(Load(element, view.dtype))) Store(element, NAN, view.dtype);
      }
    }
  }
  return contents;
}

Verdict Try(const AnyCall& call) {
  Announce(call);
  const std::vector<Bytes> before = call.Contents();
  const PackedCall packed(call);
  opsnnSetNumThreads(1);
  if (const aclnnStatus status = packed.Run(); status != ACLNN_SUCCESS) {
    const std::string message = aclGetRecentErrMsg();
    if (status != ACLNN_ERR_PARAM_INVALID && status != ACLNN_ERR_PARAM_NULLPTR)
      return {false, "it failed: " + message};
    if (!ErrorMentions({call.signature->name, "expected"})) return {false, "unclear: " + message};
    return {false, call.Contents() == before ? "" : "it wrote, and then said: " + message};
  }
  const AnyCall fitted = packed.Fitted(call);
  if (!fitted.WroteOnlyItsResults(before)) return {true, "it wrote beside its results"};
  const std::vector<Bytes> results = DefinedContents(call);
  call.Restore(before);
  opsnnSetNumThreads(3);
  if (PackedCall(call).Run() != ACLNN_SUCCESS || DefinedContents(call) != results)
    return {true, "the outcome differs on 3 threads"};
  Verdict verdict{true, AskTheJudge(fitted, before)};
  call.Restore(before);
  return verdict;
}

}  // namespace

Verdict TryRandomCalls(const Signature& op, Choices& choices) {
  const char* isa = choices.Pick(AvailableIsas());
  const char* disabled =
      choices.OneIn(3)
          ? choices.Pick<const char*>({"stream_dense,blocked_transpose,bf16_dot,conv_direct",
                                       "gemm_few_rows,gemm_small,conv_implicit_gemm,conv_direct",
                                       "conv_im2col,conv_implicit_gemm"})
          : "";
  const ScopedSetting with_isa("OPSNN_ISA", isa), without("OPSNN_DISABLE", disabled);
  const Size size =
      choices.OneIn(8) ? choices.Pick<Size>({Size::kLarge, Size::kVast}) : Size::kSmall;
  RandomCall valid(op, choices, size);
  if (!valid.MakeValid()) return {};
  if (size == Size::kVast) return TryPlanning(valid);
  if (Verdict early = TryPlanning(WithoutData(valid)); !early.fault.empty()) return early;

  Verdict all;
  for (const int faults : {0, 1, 1, 1, 2}) {
    RandomCall call = valid;
    const std::vector<Bytes> pristine = valid.Contents();
    for (int i = 0; i < faults; ++i) call.Spoil();
    const Verdict verdict = Try(call);
    all.ran |= verdict.ran && faults == 0;
    if (!verdict.fault.empty()) {
      all.fault =
          verdict.fault + "\n  on " + isa + ", without \"" + disabled + "\": " + call.Describe();
      break;
    }
    valid.Restore(pristine);
  }
  return all;
}

Verdict TryEitherRank(const Signature& op, Choices& choices) {
  const ScopedSetting with_isa("OPSNN_ISA", choices.Pick(AvailableIsas())),
      without("OPSNN_DISABLE", "");
  RandomCall call(op, choices, Size::kTiny);
  if (!call.MakeValid()) return {};
  const std::vector<Bytes> before = call.Contents();
  const auto results = [&] {
    const bool ran = PackedCall(call).Run() == ACLNN_SUCCESS;
    std::vector<Bytes> contents = ran ? DefinedContents(call) : std::vector<Bytes>();
    call.Restore(before);
    return contents;
  };
  const std::vector<Bytes> expected = results();
  if (expected.empty()) return {};
  for (size_t p = 0; p < call.arguments.size(); ++p) {
    for (AnyCall::View& view : call.arguments[p].views) {
      if (!view.shape.empty() && view.shape != Dims{1}) continue;
      const AnyCall::View original = view;
      view.shape = view.strides = original.shape.empty() ? Dims{1} : Dims{};
      Verdict verdict = Try(call);
      // An input's rank counts in promotion and broadcasting.
      if (verdict.ran && op.parameters[p].output && results() != expected)
        verdict.fault = "the outcome depends on the rank of " + op.parameters[p].name;
      if (!verdict.fault.empty()) return {true, verdict.fault + "\n  " + call.Describe()};
      view = original;
    }
  }
  return {true, ""};
}

}  // namespace opsnn::test
