// The entry points of the collectives. They check everything before a rank hears of the call.
#include <cstring>

#include "acl/acl_rt.h"
#include "hccl/collectives.h"
#include "hccl/entry.h"

namespace opsnn::hccl {
namespace {

// A call whose arguments are being checked.
class Request {
 public:
  Request(const char* function, HcclComm comm, aclrtStream stream)
      : function_(function), communicator_(FindCommunicator(comm)), stream_(stream) {}

  int rank() const { return communicator_->rank(); }
  int size() const { return communicator_->size(); }

  int Root(uint32_t root) { return signature_.root = CheckRank(*communicator_, root, "root"); }

  Reduction Reducing(HcclDataType dtype, HcclReduceOp op) {
    signature_.dtype = dtype;
    signature_.op = op;
    return {dtype, op};
  }

  Parts EvenParts(const char* argument, const void* buffer, size_t element, uint64_t count) const {
    Parts parts;
    for (int k = 0; k < size(); ++k) {
      parts.push_back(CheckBuffer(argument, buffer, element, count, k * count));
    }
    return parts;
  }

  // `side` is "send" or "recv".
  Parts PlacedParts(std::string_view side, const void* buffer, size_t element, const void* counts,
                    const void* displacements) const {
    const auto* count = static_cast<const uint64_t*>(Required(counts, Concat(side, "Counts")));
    const auto* first =
        static_cast<const uint64_t*>(Required(displacements, Concat(side, "Displs")));
    const std::string argument = Concat(side, "Buf");
    Parts parts;
    for (int k = 0; k < size(); ++k) {
      parts.push_back(CheckBuffer(argument.c_str(), buffer, element, count[k], first[k]));
    }
    return parts;
  }

  // Parts that lie one after another, and whose counts are `stride` apart.
  Parts PackedParts(const char* argument, const void* buffer, size_t element,
                    const uint64_t* counts, int stride) const {
    Parts parts;
    uint64_t first = 0;
    for (int k = 0; k < size(); first += counts[k++ * stride]) {
      parts.push_back(CheckBuffer(argument, buffer, element, counts[k * stride], first));
    }
    return parts;
  }

  // For a call in which every rank passes this many bytes.
  void AgreeOnSize(size_t bytes) { signature_.bytes = bytes; }

  // The body holds copies of all it needs, since a capture keeps it.
  void Run(std::function<void(Collective&)> body) const {
    auto work = [request = *this, body = std::move(body)] {
      Collective call(*request.communicator_, request.function_, request.signature_);
      body(call);
    };
    if (IsBeingCaptured(stream_)) return Capture(function_, stream_, std::move(work));
    CheckRuntime(aclrtSynchronizeStream(stream_));
    work();
  }

 private:
  const char* function_;
  std::shared_ptr<Communicator> communicator_;
  aclrtStream stream_;
  Signature signature_;
};

template <class Body>
HcclResult Serve(const char* function, HcclComm comm, aclrtStream stream, const Body& body) {
  return Guard(function, [&] {
    Request request(function, comm, stream);
    body(request);
  });
}

void CheckOwnPart(std::string_view argument, Bytes given, Bytes own) {
  if (given.size() == own.size()) return;
  Refuse(argument, ": expected the ", own.size(), " bytes of this rank's own part, given ",
         given.size());
}

void RunReduceScatter(Request& request, const Reduction& reduction, const Parts& parts,
                      Bytes result) {
  CheckOwnPart("recvCount", result, parts[request.rank()]);
  request.Run([=](Collective& call) { ReduceScatter(call, reduction, parts, result); });
}

void RunAllGather(Request& request, Bytes input, const Parts& parts) {
  CheckOwnPart("sendCount", input, parts[request.rank()]);
  request.Run([=](Collective& call) { AllGather(call, input, parts); });
}

void RunAllToAll(Request& request, const Parts& inputs, const Parts& results) {
  CheckOwnPart("recvBuf", results[request.rank()], inputs[request.rank()]);
  request.Run([=](Collective& call) { AllToAll(call, inputs, results); });
}

}  // namespace

extern "C" {

HcclResult HcclAllReduce(const void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType,
                         HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const Reduction reduction = request.Reducing(dataType, op);
    const Bytes input = CheckBuffer("sendBuf", sendBuf, reduction.element_size(), count);
    const Bytes result = CheckBuffer("recvBuf", recvBuf, reduction.element_size(), count);
    request.AgreeOnSize(input.size());
    request.Run([=](Collective& call) { AllReduce(call, reduction, input, result); });
  });
}

HcclResult HcclReduce(const void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType,
                      HcclReduceOp op, uint32_t root, HcclComm comm, aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const Reduction reduction = request.Reducing(dataType, op);
    const size_t element = reduction.element_size();
    const bool is_root = request.Root(root) == request.rank();
    Parts parts(request.size());
    parts[root] = CheckBuffer("sendBuf", sendBuf, element, count);
    RunReduceScatter(request, reduction, parts,
                     CheckBuffer("recvBuf", recvBuf, element, is_root ? count : 0));
  });
}

HcclResult HcclReduceScatter(const void* sendBuf, void* recvBuf, uint64_t recvCount,
                             HcclDataType dataType, HcclReduceOp op, HcclComm comm,
                             aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const Reduction reduction = request.Reducing(dataType, op);
    const size_t element = reduction.element_size();
    const Parts parts = request.EvenParts("sendBuf", sendBuf, element, recvCount);
    RunReduceScatter(request, reduction, parts,
                     CheckBuffer("recvBuf", recvBuf, element, recvCount));
  });
}

HcclResult HcclReduceScatterV(const void* sendBuf, const void* sendCounts, const void* sendDispls,
                              void* recvBuf, uint64_t recvCount, HcclDataType dataType,
                              HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const Reduction reduction = request.Reducing(dataType, op);
    const size_t element = reduction.element_size();
    const Parts parts = request.PlacedParts("send", sendBuf, element, sendCounts, sendDispls);
    RunReduceScatter(request, reduction, parts,
                     CheckBuffer("recvBuf", recvBuf, element, recvCount));
  });
}

HcclResult HcclBroadcast(void* buf, uint64_t count, HcclDataType dataType, uint32_t root,
                         HcclComm comm, aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const int from = request.Root(root);
    const Bytes bytes = CheckBuffer("buf", buf, SizeOf(dataType, "dataType"), count);
    request.Run([=](Collective& call) { Scatter(call, from, Parts(call.size(), bytes), bytes); });
  });
}

HcclResult HcclScatter(const void* sendBuf, void* recvBuf, uint64_t recvCount,
                       HcclDataType dataType, uint32_t root, HcclComm comm, aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const int from = request.Root(root);
    const size_t element = SizeOf(dataType, "dataType");
    const Parts parts =
        request.EvenParts("sendBuf", sendBuf, element, from == request.rank() ? recvCount : 0);
    const Bytes result = CheckBuffer("recvBuf", recvBuf, element, recvCount);
    request.Run([=](Collective& call) { Scatter(call, from, parts, result); });
  });
}

HcclResult HcclAllGather(const void* sendBuf, void* recvBuf, uint64_t sendCount,
                         HcclDataType dataType, HcclComm comm, aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const size_t element = SizeOf(dataType, "dataType");
    const Bytes input = CheckBuffer("sendBuf", sendBuf, element, sendCount);
    RunAllGather(request, input, request.EvenParts("recvBuf", recvBuf, element, sendCount));
  });
}

HcclResult HcclAllGatherV(const void* sendBuf, uint64_t sendCount, void* recvBuf,
                          const void* recvCounts, const void* recvDispls, HcclDataType dataType,
                          HcclComm comm, aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const size_t element = SizeOf(dataType, "dataType");
    const Bytes input = CheckBuffer("sendBuf", sendBuf, element, sendCount);
    RunAllGather(request, input,
                 request.PlacedParts("recv", recvBuf, element, recvCounts, recvDispls));
  });
}

HcclResult HcclAlltoAll(const void* sendBuf, uint64_t sendCount, HcclDataType sendType,
                        void* recvBuf, uint64_t recvCount, HcclDataType recvType, HcclComm comm,
                        aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const Parts inputs =
        request.EvenParts("sendBuf", sendBuf, SizeOf(sendType, "sendType"), sendCount);
    RunAllToAll(request, inputs,
                request.EvenParts("recvBuf", recvBuf, SizeOf(recvType, "recvType"), recvCount));
  });
}

HcclResult HcclAlltoAllV(const void* sendBuf, const void* sendCounts, const void* sendDispls,
                         HcclDataType sendType, void* recvBuf, const void* recvCounts,
                         const void* recvDispls, HcclDataType recvType, HcclComm comm,
                         aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const Parts inputs =
        request.PlacedParts("send", sendBuf, SizeOf(sendType, "sendType"), sendCounts, sendDispls);
    RunAllToAll(
        request, inputs,
        request.PlacedParts("recv", recvBuf, SizeOf(recvType, "recvType"), recvCounts, recvDispls));
  });
}

HcclResult HcclAlltoAllVC(const void* sendBuf, const void* sendCountMatrix, HcclDataType sendType,
                          void* recvBuf, HcclDataType recvType, HcclComm comm, aclrtStream stream) {
  return Serve(__func__, comm, stream, [&](Request& request) {
    const auto* matrix = static_cast<const uint64_t*>(Required(sendCountMatrix, "sendCountMatrix"));
    const Parts inputs = request.PackedParts("sendBuf", sendBuf, SizeOf(sendType, "sendType"),
                                             matrix + request.rank() * request.size(), 1);
    RunAllToAll(request, inputs,
                request.PackedParts("recvBuf", recvBuf, SizeOf(recvType, "recvType"),
                                    matrix + request.rank(), request.size()));
  });
}

}  // extern "C"
}  // namespace opsnn::hccl
