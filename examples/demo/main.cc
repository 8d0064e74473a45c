// Trains a small GPT with each step as one graph, then times the four optimizers.
#include <algorithm>
#include <charconv>
#include <clocale>
#include <cstdio>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "speed.h"
#include "text.h"
#include "training.h"

namespace opsnn::demo {
namespace {

constexpr char kUsage[] = "usage: opsnn_demo [--steps N] [--train-only] FILE...";

struct Options {
  std::vector<std::string> paths;
  std::optional<int> steps;
  bool train_only = false;
  bool help = false;
};

int ParseSteps(const std::string& word) {
  int steps = 0;
  const char* end = word.data() + word.size();
  if (std::from_chars(word.data(), end, steps).ptr != end || steps < 1) {
    throw std::runtime_error("--steps needs a positive whole number, given '" + word + "'");
  }
  return steps;
}

Options Parse(const std::vector<std::string>& words) {
  Options options;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--steps") {
      options.steps = ParseSteps(++i < words.size() ? words[i] : "");
    } else if (words[i] == "--train-only") {
      options.train_only = true;
    } else if (words[i] == "--help" || words[i] == "-h") {
      options.help = true;
    } else if (words[i].starts_with("--")) {
      throw std::runtime_error("unknown option " + words[i] + "; " + kUsage);
    } else {
      options.paths.push_back(words[i]);
    }
  }
  return options;
}

void Run(const Options& options) {
  if (options.help) {
    std::puts(kUsage);
    return;
  }
  if (options.paths.empty()) throw std::runtime_error(std::string("no text given; ") + kUsage);
  const Text text = ReadText(options.paths);
  const char* isa = nullptr;
  Check(aclInit(nullptr));
  Check(opsnnGetIsa(&isa));
  std::printf("opsnn: %s kernels, %d thread%s\n", isa, Threads(), Threads() == 1 ? "" : "s");
  std::printf("Text: %s%zu bytes of %zu file%s\n", text.truncated ? "the first " : "",
              text.bytes.size(), options.paths.size(), options.paths.size() == 1 ? "" : "s");
  Train(Device(), text.bytes, options.steps);
  if (!options.train_only) ShowSpeed();
  Check(aclFinalize());
}

}  // namespace
}  // namespace opsnn::demo

int main(int argc, char** argv) {
  std::setlocale(LC_CTYPE, "");
  try {
    opsnn::demo::Run(opsnn::demo::Parse({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    std::string line = opsnn::demo::Printable(error.what());
    std::replace(line.begin(), line.end(), '\n', ' ');
    std::fflush(stdout);
    std::fprintf(stderr, "opsnn_demo: %s\n", line.c_str());
    return 1;
  }
}
