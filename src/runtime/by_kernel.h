#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "ir/kernel.h"

namespace quark {

/// What a device has made of each kernel, for as long as anything else holds that kernel. Any
/// thread may ask, and several may make at once.
template <class Made>
class ByKernel {
 public:
  Made get(const std::shared_ptr<const ir::Kernel>& kernel, const std::function<Made()>& make) {
    std::unique_lock lock(mutex_);
    if (const auto found = made_.find(kernel); found != made_.end()) return found->second;
    lock.unlock();
    Made made = make();
    lock.lock();
    ++additions_;
    return made_.try_emplace(kernel, std::move(made)).first->second;
  }

  /// Hands over what was made of kernels that are gone. It looks only now and then.
  std::vector<Made> take_unused() {
    constexpr int kAdditionsBetweenSweeps = 64;
    const std::scoped_lock lock(mutex_);
    std::vector<Made> unused;
    if (additions_ < kAdditionsBetweenSweeps) return unused;
    additions_ = 0;
    for (auto entry = made_.begin(); entry != made_.end();) {
      const bool is_gone = entry->first.expired();
      if (is_gone) unused.push_back(std::move(entry->second));
      entry = is_gone ? made_.erase(entry) : std::next(entry);
    }
    return unused;
  }

 private:
  std::mutex mutex_;
  std::map<std::weak_ptr<const ir::Kernel>, Made, std::owner_less<>> made_;
  int additions_ = 0;
};

}  // namespace quark
