// The `*.safetensors.index.json` of a checkpoint that is split into several files, or shards.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace quark::io {

struct ShardIndex {
  /// The shards lie beside the index, and these are their names.
  std::set<std::string> shards;
  std::map<std::string, std::string> shard_of_tensor;
};

inline constexpr const char* kShardIndexSuffix = ".index.json";

bool is_shard_index(const std::filesystem::path& path);
ShardIndex read_shard_index(const std::filesystem::path& path);

}  // namespace quark::io
