#include "hccl/collectives.h"

#include <algorithm>
#include <cstring>

namespace opsnn::hccl {
namespace {

// Up to here, one exchange of everything is sooner done than two of a share each.
constexpr size_t kMostExchangedWhole = size_t{512} << 10;

// A reduction goes in rounds, so that what it receives is folded while it is in the cache. This is
// what each peer sends in one.
size_t RoundOf(const Collective& call) {
  constexpr size_t kFromAllPeers = size_t{4} << 20;
  return std::max(kFromAllPeers / (call.size() - 1) / 4096 * 4096, size_t{256} << 10);
}

void MoveBytes(ConstBytes from, Bytes to) {
  if (!from.empty() && from.data() != to.data()) std::memmove(to.data(), from.data(), from.size());
}

// Each rank starts with its neighbour, so that they do not all turn to the same one.
template <class Span>
std::vector<Piece<Span>> PiecesForPeers(const Collective& call, const Parts& parts, size_t from = 0,
                                        size_t most = SIZE_MAX) {
  std::vector<Piece<Span>> pieces;
  for (int step = 1; step < call.size(); ++step) {
    const int peer = (call.rank() + step) % call.size();
    const Bytes part = parts[peer];
    // An empty part is still announced once, in case the peer expects more.
    if (from > 0 && from >= part.size()) continue;
    pieces.push_back({peer, part.subspan(from, std::min(most, part.size() - from)), part.size()});
  }
  return pieces;
}

}  // namespace

bool Overlap(ConstBytes a, ConstBytes b) {
  const auto distance =
      reinterpret_cast<uintptr_t>(b.data()) - reinterpret_cast<uintptr_t>(a.data());
  return !a.empty() && !b.empty() && (distance < a.size() || -distance < b.size());
}

void ReduceScatter(Collective& call, const Reduction& reduction, const Parts& parts, Bytes result) {
  if (call.size() == 1) return MoveBytes(parts[0], result);
  // A round overwrites only what it has sent of a part that starts where the result does.
  const bool spoils = std::any_of(parts.begin(), parts.end(), [&](Bytes part) {
    return Overlap(part, result) && part.data() != result.data();
  });
  const Buffer aside(spoils ? result.size() : 0);
  const Bytes folded = spoils ? aside.bytes() : result;

  size_t longest = 0;
  for (const Bytes part : parts) longest = std::max(longest, part.size());
  const size_t round = RoundOf(call);
  const Bytes scratch = call.Scratch(std::min(round, result.size()) * (call.size() - 1));
  std::vector<const std::byte*> terms(call.size());
  for (size_t at = 0; at == 0 || at < longest; at += round) {
    const size_t length = std::min(round, result.size() - std::min(at, result.size()));
    std::vector<Incoming> receives;
    for (int peer = 0; peer < call.size() && (at == 0 || length > 0); ++peer) {
      if (peer == call.rank()) continue;
      receives.push_back({peer, scratch.subspan(receives.size() * length, length), result.size()});
      terms[peer] = receives.back().bytes.data();
    }
    call.Exchange(PiecesForPeers<ConstBytes>(call, parts, at, round), receives);
    if (length == 0) continue;
    terms[call.rank()] = parts[call.rank()].data() + at;
    reduction.Fold(terms, folded.subspan(at, length));
  }
  MoveBytes(folded, result);
}

void AllReduce(Collective& call, const Reduction& reduction, Bytes input, Bytes result) {
  if (Overlap(input, result)) {
    MoveBytes(input, result);
    input = result;
  }
  const size_t ranks = call.size();
  if (input.size() * (ranks - 1) <= kMostExchangedWhole) {
    return ReduceScatter(call, reduction, Parts(ranks, input), result);
  }
  // A block at a time, so that a rank's share is still in the cache when it is passed on.
  const size_t block = RoundOf(call) * ranks;
  for (size_t at = 0; at < input.size(); at += block) {
    const size_t count = std::min(block, input.size() - at) / reduction.element_size();
    const auto shares = [&](Bytes rest) {
      Parts parts;
      for (size_t rank = 0; rank < ranks; ++rank) {
        const size_t size = (count / ranks + (rank < count % ranks)) * reduction.element_size();
        parts.push_back(rest.first(size));
        rest = rest.subspan(size);
      }
      return parts;
    };
    const Parts results = shares(result.subspan(at));
    ReduceScatter(call, reduction, shares(input.subspan(at)), results[call.rank()]);
    AllGather(call, results[call.rank()], results);
  }
}

void AllGather(Collective& call, ConstBytes input, const Parts& parts) {
  const Bytes own = parts[call.rank()];
  MoveBytes(input, own);
  call.Exchange(PiecesForPeers<ConstBytes>(call, Parts(call.size(), own)),
                PiecesForPeers<Bytes>(call, parts));
}

void AllToAll(Collective& call, Parts inputs, const Parts& results) {
  std::vector<Buffer> aside;
  for (Bytes& input : inputs) {
    const auto spoils = [&](Bytes result) { return Overlap(input, result); };
    if (std::none_of(results.begin(), results.end(), spoils)) continue;
    const Bytes copy = aside.emplace_back(input.size()).bytes();
    MoveBytes(input, copy);
    input = copy;
  }
  call.Exchange(PiecesForPeers<ConstBytes>(call, inputs), PiecesForPeers<Bytes>(call, results));
  MoveBytes(inputs[call.rank()], results[call.rank()]);
}

void Scatter(Collective& call, int root, const Parts& parts, Bytes result) {
  if (call.rank() == root) {
    call.Exchange(PiecesForPeers<ConstBytes>(call, parts), {});
    MoveBytes(parts[root], result);
  } else {
    const Incoming piece = {root, result, result.size()};
    call.Exchange({}, {&piece, 1});
  }
}

}  // namespace opsnn::hccl
