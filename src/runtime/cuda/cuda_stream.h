#pragma once

#include <memory>

#include "runtime/cuda/functions.h"
#include "runtime/stream.h"

namespace quark::cuda {

/// `device` keeps `context` and `functions` alive.
std::unique_ptr<Stream> create_stream(std::shared_ptr<Device> device, const Context& context,
                                      Functions& functions);

}  // namespace quark::cuda
