#include "io/shard_index.h"

#include "core/check.h"
#include "core/utf8.h"
#include "io/json.h"
#include "io/safetensors.h"
#include "io/text.h"

namespace quark::io {
namespace {

constexpr size_t kMaxBytes = size_t{32} << 20;
constexpr size_t kMaxShards = 512;
constexpr JsonLimits kLimits = {.depth = 8, .entries = 64, .values = 2 * kMaxTensors};

ShardIndex index_from(const nlohmann::json& fields) {
  const auto places = fields.find("weight_map");
  require(places != fields.end() && places->is_object() && !places->empty(),
          "has no weight_map, which names each tensor's file");
  ShardIndex index;
  for (const auto& place : places->items()) {
    const std::string shard = place.value().is_string() ? place.value().get<std::string>() : "";
    require(shard.ends_with(".safetensors") &&
                shard.find_first_of(std::string("/\\:\0", 4)) == std::string::npos,
            "puts {} in {:.200}, which is not the name of a safetensors file beside it",
            printable(place.key()), place.value().dump());
    index.shards.insert(shard);
    index.shard_of_tensor[place.key()] = shard;
  }
  require(index.shards.size() <= kMaxShards, "has more than the limit of {} shards", kMaxShards);
  return index;
}

}  // namespace

bool is_shard_index(const std::filesystem::path& path) {
  return to_utf8(path.filename()).ends_with(kShardIndexSuffix);
}

ShardIndex read_shard_index(const std::filesystem::path& path) {
  const std::string text = decode_text(platform::read_file(path, kMaxBytes));
  try {
    return index_from(parse_json(text, kLimits));
  } catch (const InputError& error) {
    fail("{} {}", to_utf8(path), error.what());
  }
}

}  // namespace quark::io
