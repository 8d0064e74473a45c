#include "registry/operators.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <unordered_map>

#include "core/error.h"
#include "core/fork.h"
#include "core/parse.h"
#include "core/settings.h"
#include "registry/families.h"

namespace opsnn {
namespace {

// A list that only grows, so reading it takes no lock.
struct Added {
  const Operator& op;
  const Added* earlier;
};
std::atomic<const Added*> last_added;

using OperatorsByName = std::unordered_map<std::string_view, const Operator*>;

// Every call by name looks here.
const OperatorsByName& BuiltIn() {
  static constinit Lazy<OperatorsByName> all;
  return all.Get([] {
    auto made = std::make_unique<OperatorsByName>();
    for (const Family* family : kFamilies) {
      for (const Operator* op : family->operators) made->emplace(op->name, op);
    }
    return made;
  });
}

const Operator* FindOrNull(std::string_view name, const Added* added) {
  if (const auto found = BuiltIn().find(name); found != BuiltIn().end()) return found->second;
  while (added != nullptr && added->op.name != name) added = added->earlier;
  return added != nullptr ? &added->op : nullptr;
}

void LoadListedPlugins() {
  static std::atomic<const Settings*> loaded_for;
  const Settings& settings = CurrentSettings();
  if (loaded_for == &settings) return;
  for (const std::string_view path : Split(settings.plugins, ':'))
    LoadPlugin(path, "OPSNN_PLUGINS");
  loaded_for = &settings;
}

}  // namespace

std::vector<const Operator*> AllOperators() {
  LoadListedPlugins();
  std::vector<const Operator*> all;
  for (const Family* family : kFamilies) {
    all.insert(all.end(), family->operators.begin(), family->operators.end());
  }
  const auto built_in = std::ssize(all);
  for (const Added* added = last_added; added != nullptr; added = added->earlier)
    all.push_back(&added->op);
  std::reverse(all.begin() + built_in, all.end());
  return all;
}

std::string_view FamilyOf(const Operator& op) {
  for (const Family* family : kFamilies) {
    if (std::ranges::find(family->operators, &op) != family->operators.end()) return family->name;
  }
  return "plug-ins";
}

const Operator& FindOperator(std::string_view name) {
  if (const Operator* op = FindOrNull(name, last_added)) return *op;
  std::vector<std::string_view> names;
  for (const Operator* op : AllOperators()) {
    if (op->name == name) return *op;
    names.push_back(op->name);
  }
  Refuse("name: expected the name of an operator, given \"", name, "\"; the nearest is ",
         Nearest(names, name));
}

void AddOperator(const Operator& op) {
  auto added = std::make_unique<Added>(Added{op, last_added});
  do {
    if (FindOrNull(op.name, added->earlier) != nullptr) {
      Refuse("name: expected a new name, given \"", op.name, "\", which is taken");
    }
  } while (!last_added.compare_exchange_weak(added->earlier, added.get()));
  [[maybe_unused]] const Added* const for_good = added.release();
}

void LoadPlugin(std::string_view path, std::string_view argument) {
  const auto refuse = [&](std::string_view why) {
    Refuse(argument, ": expected an opsnn plug-in, given \"", path, "\": ", why);
  };
  // Without a slash, dlopen would search the library path instead of opening that file.
  const std::string file = Concat(path.find('/') == std::string_view::npos ? "./" : "", path);
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) refuse(dlerror());
  const auto start = reinterpret_cast<const char* (*)()>(dlsym(library, "opsnnPluginMain"));
  if (start == nullptr) refuse("it has no OPSNN_PLUGIN block");
  const ActivityLock lock(Activity::kRegisteringPlugins);  // It registers in a static initialiser.
  if (const char* failure = start()) refuse(failure);
}

}  // namespace opsnn
