// The part of Metal that quark uses. Types are those of arm64, where BOOL is bool.
#pragma once

#include <cstdint>

#include "runtime/metal/objc.h"

namespace quark::metal {

using UInteger = uint64_t;

struct Size {
  UInteger width;
  UInteger height;
  UInteger depth;
};

inline constexpr int64_t kFamilyApple7 = 1007;  // The M1.
inline constexpr UInteger kLanguageVersion31 = (3 << 16) + 1;
inline constexpr UInteger kSharedAndTracked = 0;  // Resource options.
inline constexpr UInteger kReadAndWrite = 1 | 2;  // Resource usage.
inline constexpr UInteger kStatusCompleted = 4;

struct Api {
  // NSObject and NSArray
  Method<Id()> create{"new"};
  Method<bool(Selector)> responds_to{"respondsToSelector:"};
  Method<UInteger()> count{"count"};
  Method<Id(UInteger)> object_at{"objectAtIndex:"};

  // MTLDevice
  Method<Id()> name{"name"};
  Method<bool(int64_t)> supports_family{"supportsFamily:"};
  Method<uint64_t()> working_set_size{"recommendedMaxWorkingSetSize"};
  Method<UInteger()> max_buffer_length{"maxBufferLength"};
  Method<Id(UInteger, UInteger)> new_buffer{"newBufferWithLength:options:"};
  Method<Id(Id, Id, Id*)> new_library{"newLibraryWithSource:options:error:"};
  Method<Id(Id, Id*)> new_pipeline{"newComputePipelineStateWithFunction:error:"};
  Method<Id()> new_queue{"newCommandQueue"};

  // MTLBuffer
  Method<void*()> contents{"contents"};
  Method<uint64_t()> gpu_address{"gpuAddress"};

  // MTLCompileOptions, MTLLibrary and MTLComputePipelineState
  Method<void(UInteger)> set_language_version{"setLanguageVersion:"};
  Method<void(bool)> set_fast_math{"setFastMathEnabled:"};
  Method<Id(Id)> new_function{"newFunctionWithName:"};
  Method<UInteger()> max_threads{"maxTotalThreadsPerThreadgroup"};
  Method<UInteger()> simd_width{"threadExecutionWidth"};

  // MTLCommandQueue and MTLCommandBuffer
  Method<Id()> command_buffer{"commandBuffer"};
  Method<Id()> compute_encoder{"computeCommandEncoder"};  // Its dispatches run in order.
  Method<void()> commit{"commit"};
  Method<void()> wait_until_completed{"waitUntilCompleted"};
  Method<UInteger()> status{"status"};
  Method<Id()> error{"error"};

  // MTLComputeCommandEncoder
  Method<void(Id)> set_pipeline{"setComputePipelineState:"};
  Method<void(const void*, UInteger, UInteger)> set_bytes{"setBytes:length:atIndex:"};
  Method<void(Id, UInteger)> use_resource{"useResource:usage:"};
  Method<void(UInteger, UInteger)> set_threadgroup_memory{"setThreadgroupMemoryLength:atIndex:"};
  Method<void(Size, Size)> dispatch{"dispatchThreadgroups:threadsPerThreadgroup:"};
  Method<void()> end_encoding{"endEncoding"};
};

inline const Api& api() {
  static const Api methods;
  return methods;
}

}  // namespace quark::metal
