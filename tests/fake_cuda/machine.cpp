// Cards, contexts, streams and events.
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "fake_cuda/objects.h"

namespace fake_cuda {
namespace {

struct Event : Object {};

std::mutex mutex;
const char* current_call = "";

}  // namespace

bool releases(std::string_view call) {
  for (const char* word : {"Destroy", "Free", "Unload", "Release", "CtxPush", "CtxPop"}) {
    if (call.find(word) != std::string_view::npos) return true;
  }
  return false;
}

Machine& machine() {
  static Machine* const state = [] {
    auto* made = new Machine;
    if (const char* sm = std::getenv("FAKE_CUDA_SM")) made->cards = {{std::atoi(sm)}};
    return made;
  }();
  return *state;
}

size_t live_objects() { return objects().size() + live_allocations() + context_holds(); }

std::map<const void*, std::unique_ptr<Object>>& objects() {
  static auto* all = new std::map<const void*, std::unique_ptr<Object>>;
  return *all;
}

int& context_holds() {
  static int holds = 0;
  return holds;
}

int call(const char* name, const std::function<void()>& body, int since) {
  const std::scoped_lock lock(mutex);
  current_call = name;
  ++machine().calls[name];
  if (machine().fault && !releases(name)) {
    if (const Result result = machine().fault(name)) return result;
  }
  try {
    insist(machine().version >= since, "this version lacks the call");
    body();
  } catch (const Result& result) {
    return result;
  }
  return kSuccess;
}

void insist(bool holds, const std::string& what) {
  if (holds) return;
  machine().misuses.push_back(std::string(current_call) + ": " + what);
  std::fprintf(stderr, "misuse of %s\n", machine().misuses.back().c_str());
  throw Result(kInvalidValue);
}

// Not `thread_local`, which mingw destroys too late.
std::vector<int>& context_stack() {
  static auto* stacks = new std::map<std::thread::id, std::vector<int>>;
  return (*stacks)[std::this_thread::get_id()];
}

int current_card() {
  insist(!context_stack().empty(), "this thread has no context");
  machine().used_cards.insert(context_stack().back());
  return context_stack().back();
}

Card& card_at(int ordinal) {
  insist(ordinal >= 0 && ordinal < std::ssize(machine().cards), "no such card");
  return machine().cards[ordinal];
}

extern "C" {

int cuInit(unsigned flags) {
  return call(__func__, [&] { insist(flags == 0, "flags"); });
}

int cuDriverGetVersion(int* version) {
  *version = machine().version;
  return kSuccess;
}

int cuGetErrorString(int result, const char** text) {
  switch (result) {
    case kInvalidPtx: *text = "a PTX JIT compilation failed"; break;
    case kIllegalAddress: *text = "an illegal memory access was encountered"; break;
    default: return kInvalidValue;
  }
  return kSuccess;
}

int cuDeviceGetCount(int* count) {
  return call(__func__, [&] { *count = static_cast<int>(machine().cards.size()); });
}

int cuDeviceGet(int* device, int ordinal) {
  return call(__func__, [&] {
    card_at(ordinal);
    *device = ordinal;
  });
}

int cuDeviceGetName(char* name, int room, int device) {
  return call(__func__, [&] { std::snprintf(name, room, "Fake sm_%d", card_at(device).sm); });
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return call(__func__, [&] {
    const Card& card = card_at(device);
    const std::map<int, int> values = {
        {16, 48}, {75, card.sm / 10}, {76, card.sm % 10}, {97, card.max_shared_bytes()}};
    insist(values.contains(attribute), "no such attribute");
    *value = values.at(attribute);
  });
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return call(__func__, [&] { *bytes = card_at(device).total_bytes; });
}

int cuDevicePrimaryCtxRetain(Card** context, int device) {
  return call(__func__, [&] {
    *context = &card_at(device);
    machine().used_cards.insert(device);
    ++context_holds();
  });
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  return call(__func__, [&] {
    card_at(device);
    insist(context_holds()-- > 0, "it was not retained");
  });
}

int cuCtxPushCurrent_v2(Card* context) {
  return call(__func__, [&] {
    insist(context_holds() > 0, "the context is gone");
    context_stack().push_back(static_cast<int>(context - machine().cards.data()));
  });
}

int cuCtxPopCurrent_v2(Card** context) {
  return call(__func__, [&] {
    *context = &card_at(current_card());
    context_stack().pop_back();
  });
}

int cuCtxSynchronize() { return call(__func__, current_card); }

int cuStreamCreate(Stream** stream, unsigned /*flags*/) {
  return call(__func__, [&] { *stream = make<Stream>(); });
}

int cuStreamDestroy_v2(Stream* stream) { return destroy(__func__, stream); }

int cuStreamSynchronize(Stream* stream) {
  return call(__func__, [&] { use(stream); });
}

int cuStreamIsCapturing(Stream* stream, int* status) {
  return call(__func__, [&] {
    use(stream);
    *status = machine().is_capturing ? 1 : 0;
  });
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  thread_local int current = 0;
  return call(__func__, [&] { std::swap(*mode, current); });
}

int cuEventCreate(void** event, unsigned /*flags*/) {
  return call(__func__, [&] { *event = make<Event>(); });
}

int cuEventDestroy_v2(void* event) { return destroy(__func__, static_cast<Event*>(event)); }

int cuEventRecord(void* event, Stream* stream) {
  return call(__func__, [&] {
    use(static_cast<Event*>(event));
    use(stream);
  });
}

int cuEventSynchronize(void* event) {
  return call(__func__, [&] { use(static_cast<Event*>(event)); });
}

}  // extern "C"

}  // namespace fake_cuda
