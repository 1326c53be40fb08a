#include "models/waypoint/precision.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "ops/attention/attention.h"

namespace quark::waypoint {

Precision Precision::parse(std::string_view text) {
  if (text == "bf16") return {};
  if (text == "fp8") return {true, true, true};
  Precision precision;
  std::map<std::string_view, bool*> unset = {{"linear", &precision.linear},
                                             {"kv_cache", &precision.kv_cache},
                                             {"attn_compute", &precision.attn_compute}};
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    const std::string_view setting = text.substr(start, end - start);
    const std::string_view name = setting.substr(0, setting.find('='));
    const std::string_view value = setting.substr(name.size());
    const auto part = unset.extract(name);
    require(!part.empty() && (value == "=fp8" || value == "=bf16"),
            "unknown quant '{}': give bf16, fp8, or a list such as linear=fp8,kv_cache=bf16 that "
            "sets linear, kv_cache and attn_compute at most once each",
            text);
    *part.mapped() = value == "=fp8";
    start = end + 1;
  }
  return precision;
}

void Precision::require_support(const Device& device, const io::Config& config) const {
  if (!any()) return;
  const std::optional<ir::Target>& target = device.info().target;
  if (!target) fail("the CPU computes in f32 and has no fp8: use quant bf16 there, or a GPU");
  require(target->has(ir::Capability::kFp8), "{} has no fp8: use quant bf16", target->name());
  require(target->has(ir::Capability::kWarpgroupMatrix) || !(linear || attn_compute),
          "fp8 arithmetic needs Hopper (sm_90a): on {}, use quant bf16 or kv_cache=fp8",
          target->name());
  require(!linear || config.mlp_width % 16 == 0,
          "linear=fp8 needs an MLP whose width is a multiple of 16, but this model's is {}",
          config.mlp_width);
  require(!attn_compute || ops::has_fp8_attention(*target, config.tokens(), config.head_size()),
          "attn_compute=fp8 needs heads of 64 and a multiple of 16 tokens, but this model has {} "
          "and {}: use quant linear=fp8,kv_cache=fp8",
          config.head_size(), config.tokens());
}

}  // namespace quark::waypoint
