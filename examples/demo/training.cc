#include "training.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <random>
#include <string>

#include "gpt.h"
#include "text.h"

namespace opsnn::demo {
namespace {

// A text long enough to spare it has every tenth block held out of training.
class Corpus {
 public:
  explicit Corpus(std::string_view text) : text_(text) {}

  bool has_held_out() const { return text_.size() >= 10 * kBlock; }

  // Random stretches from one of the two parts. The text is read as a ring.
  Batch Draw(bool held_out) {
    Batch batch;
    while (batch.inputs.size() < kTokens) {
      const size_t start = std::uniform_int_distribution<size_t>(0, text_.size() - 1)(random_);
      if (IsHeldOut(start) != held_out || IsHeldOut(start + kLength) != held_out) continue;
      for (size_t at = start; at < start + kLength; ++at) {
        batch.inputs.push_back(ByteAt(at));
        batch.targets.push_back(ByteAt(at + 1));
      }
    }
    return batch;
  }

 private:
  static constexpr size_t kBlock = 512;

  uint8_t ByteAt(size_t at) const { return text_[at % text_.size()]; }
  bool IsHeldOut(size_t at) const { return has_held_out() && at % text_.size() / kBlock % 10 == 9; }

  std::string_view text_;
  std::mt19937 random_{1};
};

// The loss on fixed batches, as a table with one row for each tenth of the run.
class Progress {
 public:
  Progress(Gpt& model, Corpus& corpus) : model_(model) {
    samples_.push_back(corpus.Draw(false));
    if (corpus.has_held_out()) samples_.push_back(corpus.Draw(true));
    std::printf("\n   step  tokens/s  training%s  (loss in bits per byte)\n",
                corpus.has_held_out() ? "  held-out" : "");
  }

  void Show(int step, double share, double seconds) {
    const int tenth = std::min(static_cast<int>(share * 10), 10);
    if (tenth > tenth_) {
      std::printf("%7d%10.0f", step, step > 0 ? static_cast<double>(step) * kTokens / seconds : 0);
      for (const Batch& sample : samples_) {
        last_ = model_.Evaluate(sample) / std::numbers::ln2;
        std::printf("%10.3f", last_);
      }
      if (step == 0) first_ = last_;
      std::printf("  %s\n", std::string(std::lround(std::min(10.0, last_) * 4), '#').c_str());
    } else if (on_terminal_) {
      std::printf("%7d\r", step);
    }
    tenth_ = tenth;
    std::fflush(stdout);
  }

  void Conclude() const {
    std::printf("\n%s loss %s from %.2f to %.2f bits per byte.\n",
                samples_.size() > 1 ? "Held-out" : "Training", last_ < first_ ? "fell" : "went",
                first_, last_);
  }

 private:
  const bool on_terminal_ = isatty(STDOUT_FILENO) != 0;
  Gpt& model_;
  std::vector<Batch> samples_;
  int tenth_ = -1;
  double first_ = 0, last_ = 0;
};

// Continues the first few rows of a batch, favouring likely bytes as a temperature of 1/2 does.
void PrintSamples(Gpt& model, Batch batch, int length) {
  constexpr int kRows = 6;
  std::mt19937 random(1);
  std::vector<std::string> samples(kRows);
  for (int i = 0; i < length; ++i) {
    model.Evaluate(batch);
    for (int row = 0; row < kRows; ++row) {
      std::vector<float> odds = model.NextLogOdds(row);
      for (float& each : odds) each = std::exp(2 * each);
      const int next = std::discrete_distribution<int>(odds.begin(), odds.end())(random);
      const auto context = batch.inputs.begin() + row * kLength;
      *std::shift_left(context, context + kLength, 1) = next;
      samples[row] += static_cast<char>(next == '\n' ? ' ' : next);
    }
  }
  std::printf("\nThe model continues %d places in the text:\n", kRows);
  for (const std::string& sample : samples) std::printf("  | %s\n", Printable(sample).c_str());
}

// A short rise, then a straight fall to 0.
double LearningRate(int step, double share) {
  return 4e-3 * std::min((step + 1) / 20.0, 1 - share);
}

}  // namespace

void Train(const Device& device, std::string_view text, std::optional<int> steps) {
  // More passes than this over a short text only memorise it.
  constexpr size_t kPasses = 16;
  const double total =
      steps.value_or(std::clamp<size_t>(kPasses * text.size() / kTokens, 200, 5000));
  const double most_seconds = steps ? HUGE_VAL : 45;

  Corpus corpus(text);
  Gpt model(device);
  std::printf("Model: a GPT of %d layers and %d parameters, on %d x %d bytes a step\n",
              int{kLayers}, int{WeightCount()}, int{kBatch}, int{kLength});

  Progress progress(model, corpus);
  int step = 0;
  double share = 0, seconds = 0;
  for (progress.Show(0, 0, 0); share < 1; progress.Show(step, share, seconds)) {
    const auto start = std::chrono::steady_clock::now();
    model.Step(corpus.Draw(false), LearningRate(step, share));
    seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    share = std::max(++step / total, seconds / most_seconds);
  }
  progress.Conclude();
  std::printf("A step took %.1f ms, as one graph with a workspace of %.1f MB.\n",
              seconds / step * 1e3, model.workspace().bytes() / 1e6);
  PrintSamples(model, corpus.Draw(corpus.has_held_out()), std::min(step, 76));
}

}  // namespace opsnn::demo
