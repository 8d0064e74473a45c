#include "training.h"

#include <omp.h>
#include <unistd.h>

#include <cstdio>
#include <numbers>
#include <sstream>
#include <stdexcept>
#include <string>

#include "aclnnop/aclnn_fused_adam.h"
#include "limits/limits.h"
#include "model.h"
#include "text.h"

namespace opsnn::demo {
namespace {

constexpr int kBatch = 128;
constexpr double kPeakLr = 0.01;

// FusedAdam's operands, described once. On the cpu device they can stay in ordinary host memory.
class Adam {
 public:
  Adam(const bench::Runtime& runtime, Parameters<float>& model, Parameters<float>& grads)
      : runtime_(runtime),
        lists_{Describe(model), Describe(grads), Describe(mean_), Describe(mean_square_)},
        steps_(model.all().size()) {}

  void Step(double lr) {
    runtime_.Launch(aclnnFusedAdamGetWorkspaceSize, aclnnFusedAdam, lists_[0].get(),
                    lists_[1].get(), lists_[2].get(), lists_[3].get(), /*maxExpAvgSqsRef=*/nullptr,
                    steps_.get(), /*gradScaleOptional=*/nullptr, /*foundInfOptional=*/nullptr, lr,
                    /*beta1=*/0.9, /*beta2=*/0.99, /*weightDecay=*/3e-4, /*eps=*/1e-8,
                    /*amsgrad=*/false, /*maximize=*/false);
    runtime_.Synchronize();
    steps_.Advance();
  }

 private:
  static bench::TensorList Describe(Parameters<float>& parameters) {
    std::vector<bench::Shape> shapes;
    std::vector<void*> data;
    for (Matrix<float>* matrix : parameters.all()) {
      shapes.push_back({matrix->rows, matrix->columns});
      data.push_back(matrix->values.data());
    }
    return {shapes, ACL_FLOAT, data};
  }

  const bench::Runtime& runtime_;
  Parameters<float> mean_, mean_square_;
  std::array<bench::TensorList, 4> lists_;
  bench::StepCounter steps_;
};

// A text long enough to spare it has every tenth block held out of training.
class Corpus {
 public:
  explicit Corpus(std::string_view text) : text_(text) {}

  bool has_held_out() const { return text_.size() >= 30 * kBlock; }

  // Random examples from one of the two parts. Line breaks stand before the text's start.
  std::vector<Example> Draw(size_t count, bool held_out, std::mt19937& random) const {
    std::uniform_int_distribution<size_t> position(0, text_.size() - 1);
    std::vector<Example> examples;
    while (examples.size() < count) {
      const size_t at = position(random);
      if ((has_held_out() && at / kBlock % 10 == 9) != held_out) continue;
      Example& example = examples.emplace_back(Example{.next = static_cast<uint8_t>(text_[at])});
      for (size_t c = 0; c < kContext; ++c) {
        example.context[c] = at + c < kContext ? '\n' : text_[at + c - kContext];
      }
    }
    return examples;
  }

 private:
  static constexpr size_t kBlock = 128;
  std::string_view text_;
};

// Compares the backward pass with central differences, along a random direction in each tensor.
void CheckGradients(std::span<const Example> batch, std::mt19937& random) {
  constexpr double kDistance = 1e-8;  // short enough to cross no corner of a ReLU
  Parameters<double> model = Parameters<double>::Random(random), grads;
  ForwardPass(model, batch).Backward(grads);
  for (size_t t = 0; t < model.all().size(); ++t) {
    Parameters<double> ahead = model, behind = model;
    double slope = 0;
    for (size_t i = 0; i < model.all()[t]->values.size(); ++i) {
      const double direction = random() % 2 == 0 ? 1 : -1;
      ahead.all()[t]->values[i] += kDistance * direction;
      behind.all()[t]->values[i] -= kDistance * direction;
      slope += grads.all()[t]->values[i] * direction;
    }
    const double rise = ForwardPass(ahead, batch).Loss() - ForwardPass(behind, batch).Loss();
    if (!(std::abs(rise / (2 * kDistance) - slope) < 1e-6)) {
      throw std::logic_error("the gradient of tensor " + std::to_string(t) + " is wrong");
    }
  }
}

// The loss on fixed samples of the text, as a table with one row for each tenth of the run.
class Progress {
 public:
  Progress(const Corpus& corpus, int steps, std::mt19937& random) : steps_(steps) {
    const size_t count = std::clamp<size_t>(steps, kBatch, 2048);
    samples_.push_back(corpus.Draw(count, false, random));
    if (corpus.has_held_out()) samples_.push_back(corpus.Draw(count, true, random));
    std::printf("\n   step  training%s  (loss in bits per byte)\n",
                corpus.has_held_out() ? "  held-out" : "");
  }

  void Show(int64_t step, const Parameters<float>& model) {
    if (step > 0 && step * 10 / steps_ == (step - 1) * 10 / steps_) {
      if (on_terminal_ && step % 10 == 0) std::printf("%7d\r", static_cast<int>(step));
    } else {
      std::printf("%7d", static_cast<int>(step));
      for (const std::vector<Example>& sample : samples_) {
        last_ = ForwardPass<float>(model, sample).Loss() / std::numbers::ln2;
        std::printf("%10.3f", last_);
      }
      if (step == 0) first_ = last_;
      std::printf("  %s\n", std::string(std::lround(std::min(10.0, last_) * 4), '#').c_str());
    }
    std::fflush(stdout);
  }

  void Conclude() const {
    std::printf("\n%s loss %s from %.2f to %.2f bits per byte.\n",
                samples_.size() > 1 ? "Held-out" : "Training", last_ < first_ ? "fell" : "went",
                first_, last_);
  }

 private:
  const bool on_terminal_ = isatty(STDOUT_FILENO) != 0;
  int steps_;
  std::vector<std::vector<Example>> samples_;
  double first_ = 0, last_ = 0;
};

// Continues `example`, favouring likely bytes as a temperature of 1/2 does.
void PrintSample(const Parameters<float>& model, Example example, std::mt19937& random) {
  constexpr int kLength = 280, kWidth = 64, kMostLines = 8;
  std::string sample;
  for (int i = 0, column = 0; i < kLength; ++i) {
    const ForwardPass<float> pass(model, {&example, 1});
    std::vector<double> weights;
    for (const double odds : pass.odds(0)) weights.push_back(odds * odds);
    const int next = std::discrete_distribution<int>(weights.begin(), weights.end())(random);
    std::shift_left(example.context.begin(), example.context.end(), 1);
    example.context.back() = next;
    sample += static_cast<char>(next);
    column = next == '\n' ? 0 : column + 1;
    if (column >= (next == ' ' ? kWidth : kWidth + 12)) {
      sample += '\n';
      column = 0;
    }
  }
  std::printf("\nThe model writes:\n");
  std::istringstream lines(Printable(sample));
  std::string line;
  for (int i = 0; i < kMostLines && std::getline(lines, line); ++i) {
    std::printf("  | %s\n", line.c_str());
  }
}

}  // namespace

void Train(const bench::Runtime& runtime, std::string_view text, std::optional<int> steps) {
  // More passes than this over a short text only memorise it.
  constexpr size_t kPasses = 8;
  const int total = steps.value_or(std::clamp<size_t>(kPasses * text.size() / kBatch, 200, 2000));
  omp_set_num_threads(runtime.threads());
  std::mt19937 random(1);
  const Corpus corpus(text);
  Parameters<float> model = Parameters<float>::Random(random), grads;
  size_t size = 0;
  for (const Matrix<float>* matrix : model.all()) size += matrix->values.size();
  std::printf("Model: predicts a byte from the %d before it, with %zu parameters\n", kContext,
              size);
  CheckGradients(corpus.Draw(4, false, random), random);
  std::printf("Gradients: plain C++, checked against finite differences\n");

  Adam adam(runtime, model, grads);
  Progress progress(corpus, total, random);
  progress.Show(0, model);
  double gradient_seconds = 0, adam_seconds = 0;
  for (int step = 0; step < total; ++step) {
    const std::vector<Example> batch = corpus.Draw(kBatch, false, random);
    gradient_seconds += limits::Seconds([&] { ForwardPass<float>(model, batch).Backward(grads); });
    adam_seconds += limits::Seconds([&] { adam.Step(kPeakLr * (total - step) / total); });
    progress.Show(step + 1, model);
  }
  progress.Conclude();
  std::printf("A step took %.2f ms for the gradients and %.3f ms in aclnnFusedAdam.\n",
              gradient_seconds / total * 1e3, adam_seconds / total * 1e3);
  PrintSample(model, corpus.Draw(1, false, random)[0], random);
}

}  // namespace opsnn::demo
