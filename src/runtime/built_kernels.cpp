#include "runtime/built_kernels.h"

#include <list>
#include <mutex>
#include <unordered_map>

#include "core/fork.h"

namespace quark {
namespace {

using KernelPointer = std::shared_ptr<const ir::Kernel>;

class BuiltKernels {
 public:
  KernelPointer get(const std::string& key, const Variant& variant,
                    const std::function<ir::Kernel()>& build) {
    std::unique_lock lock(mutex_);
    if (KernelPointer found = find(key, variant)) return found;
    lock.unlock();
    auto kernel = std::make_shared<const ir::Kernel>(build());
    lock.lock();
    if (KernelPointer found = find(key, variant)) return found;
    entries_.push_front({key, variant.value, kernel});
    index_.emplace(key, entries_.begin());
    if (entries_.size() > kMostKernels) {
      auto oldest = index_.equal_range(entries_.back().key).first;
      while (&*oldest->second != &entries_.back()) ++oldest;
      index_.erase(oldest);
      entries_.pop_back();
    }
    return kernel;
  }

 private:
  struct Entry {
    std::string key;
    std::any variant;
    KernelPointer kernel;
  };

  KernelPointer find(const std::string& key, const Variant& variant) {
    for (auto [each, end] = index_.equal_range(key); each != end; ++each) {
      if (!variant.equals(variant.value, each->second->variant)) continue;
      entries_.splice(entries_.begin(), entries_, each->second);
      return each->second->kernel;
    }
    return nullptr;
  }

  std::mutex mutex_;
  std::list<Entry> entries_;
  std::unordered_multimap<std::string, std::list<Entry>::iterator> index_;
};

}  // namespace

KernelPointer built_kernel(const std::string& key, const Variant& variant,
                           const std::function<ir::Kernel()>& build) {
  return per_process<BuiltKernels>().get(key, variant, build);
}

}  // namespace quark
