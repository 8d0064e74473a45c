// The kernel that opsnn.enable() puts behind one ATen operator. Python decides once what is done
// with each layout of call, and the later calls run no Python code.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <chrono>
#include <map>
#include <unordered_map>

#include "graph.h"

namespace opsnn::python {
namespace {

using Clock = std::chrono::steady_clock;

// The arguments of one call: its tensors' addresses, and all else as the key of its plan.
class RoutedCall {
 public:
  RoutedCall(const TorchReader& reader, nb::handle dtype_type, nb::handle args, nb::handle kwargs)
      : reader_(reader), dtype_type_(dtype_type) {
    key.reserve(kUsualWords);
    addresses.reserve(kUsualTensors);
    key.push_back(ThreadCount());
    Read(args);
    for (const auto [name, value] : nb::borrow<nb::dict>(kwargs)) {
      Read(name);
      Read(value);
    }
  }

 private:
  static constexpr size_t kUsualWords = 96, kUsualTensors = 12;
  static constexpr uint64_t kBeyondAnyOffset = uint64_t{1} << 42;
  enum Tag : uint8_t { kNone, kFlag, kInteger, kNumber, kText, kSequence, kDType, kTensor };

  void Read(nb::handle value) {
    PyObject* const object = value.ptr();
    if (reader_.IsPlain(value)) {
      ReadTensor(value);
    } else if (value.is_none()) {
      key.push_back(kNone);
    } else if (PyBool_Check(object)) {
      key.insert(key.end(), {kFlag, object == Py_True});
    } else if (int64_t integer = 0; PyLong_CheckExact(object) && nb::try_cast(value, integer)) {
      key.insert(key.end(), {kInteger, integer});
    } else if (PyFloat_CheckExact(object)) {
      key.insert(key.end(), {kNumber, std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(object))});
    } else if (PyList_Check(object) || PyTuple_Check(object)) {
      key.insert(key.end(), {kSequence, Py_SIZE(object)});
      for (PyObject* member : ItemsOf(value)) Read(member);
    } else if (PyUnicode_Check(object)) {
      const std::string_view text = nb::borrow<nb::str>(value).c_str();
      key.insert(key.end(), {kText, std::ssize(text)});
      key.insert(key.end(), text.begin(), text.end());
    } else if (value.type().is(dtype_type_)) {  // Each dtype is one object, which never dies.
      key.insert(key.end(), {kDType, std::bit_cast<intptr_t>(object)});
    } else {
      obstacle = "is a tensor subclass, or a number that no kernel takes";
    }
  }

  void ReadTensor(nb::handle tensor) {
    ArrayView view{};
    const char* refusal = reader_.Export(tensor, view);
    // Asking for every storage would add 3% to a language model's time. ATen checks only that one
    // has not been freed, and the address is then the tensor's offset from null.
    if (refusal == nullptr && std::bit_cast<uintptr_t>(view.data) < kBeyondAnyOffset) {
      refusal = reader_.Hold(tensor, view, storages_);
    }
    if (refusal != nullptr) {
      obstacle = refusal;
      return;
    }
    key.insert(key.end(), {kTensor, view.dtype, view.rank});
    key.insert(key.end(), view.dims, view.dims + view.rank);
    key.insert(key.end(), view.strides, view.strides + view.rank);
    addresses.push_back(view.data);
  }

  const TorchReader& reader_;
  nb::handle dtype_type_;
  std::array<std::byte, 2048> memory_;
  std::pmr::monotonic_buffer_resource arena_{memory_.data(), memory_.size()};
  Holders storages_{&arena_};

 public:
  std::pmr::vector<int64_t> key{&arena_};
  std::pmr::vector<void*> addresses{std::pmr::polymorphic_allocator<>(&arena_)};
  const char* obstacle = nullptr;  // What keeps any kernel from an argument.
};

struct KeyHash {
  size_t operator()(std::span<const int64_t> key) const {
    return std::hash<std::string_view>()(
        {std::bit_cast<const char*>(key.data()), key.size_bytes()});
  }
};

// The GIL guards its tables.
class Route {
 public:
  // planner(args, kwargs) gives either the reason why ATen should run such calls, or a graph, the
  // arguments of `_empty_strided_cpu` for each result (or None), and the place of each of the
  // graph's arguments among the call's tensors and then its results.
  Route(const nb::module_& torch, const TorchReader& reader, nb::object planner, nb::object aten)
      : reader_(reader), planner_(std::move(planner)), aten_(std::move(aten)) {
    const nb::object dynamo = torch.attr("_C").attr("_dynamo");
    // A fifth of the cost of torch.empty_strided, which goes through the dispatcher.
    allocate_ = dynamo.attr("guards").attr("_empty_strided_cpu");
    set_eval_frame_ = dynamo.attr("eval_frame").attr("set_eval_frame");
    get_num_threads_ = torch.attr("get_num_threads");
    is_tracing_ = torch.attr("_C").attr("_is_tracing");
    dtype_type_ = torch.attr("dtype");
  }

  nb::object Call(const nb::args& args, const nb::kwargs& kwargs) {
    // A new thread learns of torch.set_num_threads only when it first asks torch.
    if (thread_local bool has_asked = false; !std::exchange(has_asked, true)) get_num_threads_();
    // The tracer pauses within what it records. Of a convolution it records ATen's inner call.
    if (is_tracing_().is(Py_True)) return HandBack(tallies_["torch.jit is tracing"], args, kwargs);
    RoutedCall call(reader_, dtype_type_, args, kwargs);
    if (call.obstacle != nullptr) {
      return HandBack(tallies_[std::string("an argument ") + call.obstacle], args, kwargs);
    }
    const std::shared_ptr<const Plan> plan = PlanFor(call, args, kwargs);
    if (plan->graph == nullptr) return HandBack(*plan->tally, args, kwargs);
    try {
      return Run(*plan, call);
    } catch (const std::invalid_argument&) {  // The library refuses before it writes.
      return HandBack(tallies_["opsnn refused the data"], args, kwargs);
    } catch (const std::bad_alloc&) {
      return HandBack(tallies_["there was no memory for a workspace"], args, kwargs);
    }
  }

  // The calls and the seconds for each reason. That of the calls which ran here is empty.
  nb::list Tallies(bool reset) {
    nb::list rows;
    for (auto& [reason, tally] : tallies_) {
      rows.append(nb::make_tuple(reason, tally.calls, tally.time.count()));
      if (reset) tally = {};
    }
    return rows;
  }

  void ForgetPlans() { std::exchange(plans_, {}); }

 private:
  static constexpr size_t kMostPlans = 1024;

  struct Tally {
    int64_t calls = 0;
    std::chrono::duration<double> time{};

    void Add(Clock::time_point start) {
      ++calls;
      time += Clock::now() - start;
    }
  };

  struct Plan {
    Tally* tally;
    const Graph* graph = nullptr;
    nb::object graph_owner;
    nb::tuple results;
    std::vector<size_t> places;
  };

  std::shared_ptr<const Plan> PlanFor(const RoutedCall& call, nb::handle args, nb::handle kwargs) {
    if (const auto known = plans_.find(call.key); known != plans_.end()) return known->second;
    const nb::object answer = AskPlanner(args, kwargs);
    const auto plan = std::make_shared<Plan>();
    if (nb::isinstance<nb::str>(answer)) {
      plan->tally = &tallies_[nb::cast<std::string>(answer)];
    } else {
      std::tie(plan->graph_owner, plan->results, plan->places) =
          nb::cast<std::tuple<nb::object, nb::tuple, std::vector<size_t>>>(answer);
      plan->graph = nb::cast<const Graph*>(plan->graph_owner);
      plan->tally = &tallies_[""];
    }
    if (plans_.size() >= kMostPlans) ForgetPlans();
    plans_.emplace(call.key, plan);
    return plan;
  }

  // Within a compiled function, Dynamo would trace the planner as if it were the user's code.
  nb::object AskPlanner(nb::handle args, nb::handle kwargs) const {
    const nb::object dynamo = set_eval_frame_(nb::none());
    try {
      nb::object answer = planner_(args, kwargs);
      set_eval_frame_(dynamo);
      return answer;
    } catch (...) {
      set_eval_frame_(dynamo);
      throw;
    }
  }

  nb::object Run(const Plan& plan, RoutedCall& call) const {
    const Clock::time_point start = Clock::now();
    const nb::object results = TupleOf(plan.results.size(), [&](size_t k) -> nb::object {
      PyObject* const layout = ItemsOf(plan.results)[k];
      if (layout == Py_None) return nb::none();
      nb::object result = Checked(PyObject_Call(allocate_.ptr(), layout, nullptr));
      ArrayView view{};
      if (const char* obstacle = reader_.Export(result, view)) throw std::runtime_error(obstacle);
      call.addresses.push_back(view.data);
      return result;
    });
    std::pmr::vector<void*> addresses(plan.places.size(), call.addresses.get_allocator());
    for (size_t k = 0; k < addresses.size(); ++k) addresses[k] = call.addresses.at(plan.places[k]);
    plan.graph->RunAt(addresses, true);
    plan.tally->Add(start);
    return plan.results.size() == 1 ? nb::borrow(ItemsOf(results)[0]) : results;
  }

  nb::object HandBack(Tally& tally, nb::handle args, nb::handle kwargs) const {
    const Clock::time_point start = Clock::now();
    nb::object results = Checked(PyObject_Call(aten_.ptr(), args.ptr(), kwargs.ptr()));
    tally.Add(start);
    return results;
  }

  TorchReader reader_;
  nb::object planner_, aten_, allocate_, set_eval_frame_, get_num_threads_, is_tracing_;
  nb::object dtype_type_;
  std::unordered_map<std::pmr::vector<int64_t>, std::shared_ptr<const Plan>, KeyHash> plans_;
  std::map<std::string, Tally> tallies_;
};

}  // namespace

void BindRoute(nb::module_& module) {
  nb::class_<Route>(module, "Route")
      .def(nb::init<const nb::module_&, const TorchReader&, nb::object, nb::object>())
      .def("__call__", &Route::Call)
      .def("tallies", &Route::Tallies)
      .def("forget_plans", &Route::ForgetPlans);
}

}  // namespace opsnn::python
