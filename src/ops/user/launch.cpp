#include "ops/user/launch.h"

#include <algorithm>
#include <cctype>
#include <deque>
#include <optional>

#include "core/fork.h"
#include "lang/kernel.h"
#include "lang/sync.h"

namespace quark::ops {
namespace {

using Body = std::function<void(const Arguments&)>;

constexpr std::string_view kScratchRule = "[SCRATCH, SCRATCH]";

void require_identifier(std::string_view name) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  require(!name.empty() && std::isalpha(static_cast<unsigned char>(name.front())) != 0 &&
              std::ranges::all_of(name, is_allowed),
          "'{}' cannot name a kernel or a tensor: begin with a letter, and go on with letters, "
          "digits and '_'",
          name);
}

/// This thread's launch, while it lives.
struct Context {
  Context(Queue& to, const Signature& fields)
      : queue(to), signature(fields), outer(std::exchange(current(), this)) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { current() = outer; }

  static Context*& current() {
    thread_local Context* context = nullptr;
    return context;
  }

  Queue& queue;
  const Signature& signature;
  Context* outer;
  const Arguments* arguments = nullptr;
  std::optional<SkeletonPlan> skeleton;
  bool is_planned = false;
  std::optional<lang::Location> built_at;  // The skeleton's call,
  size_t ops_after_skeleton = 0;           // and how many ops the kernel then had.
};

void launch_here(Queue& queue, Signature signature, const Variant& identity, const Body& body) {
  signature.sees_alignment = true;
  Context context(queue, signature);
  const auto build = [&](const Arguments& arguments) {
    context.arguments = &arguments;
    body(arguments);
    if (context.skeleton && !context.is_planned) throw Planned();
    const std::vector<ir::Op>& ops = lang::builder().kernel().body.ops;
    if (context.built_at && ops.size() > context.ops_after_skeleton)
      fail<KernelError>("{}: a GEMM, attention or a loop over rows must end its kernel",
                        describe(lang::builder().kernel(), ops.back()));
  };
  try {
    return launch_variant(queue, signature, identity, {}, build);
  } catch (...) {  // A front end has turned `Planned` into an exception of its own.
    if (!context.skeleton) throw;
  }
  context.is_planned = true;
  const SkeletonPlan& skeleton = *context.skeleton;
  if (!skeleton.has_work) return;
  const std::string dynamic = std::string(signature.dynamic) + " SCRATCH";
  signature.dynamic = dynamic;
  for (const auto& [name, tensor] : skeleton.scratch)
    signature.fields.emplace_back(name, tensor, kScratchRule);
  launch_variant(queue, signature, Variant(std::pair(identity, skeleton.plan)), skeleton.summary,
                 build);
  if (skeleton.afterwards) skeleton.afterwards(queue);
}

/// With the same memory, as if it were another device's.
std::vector<Command> record_on(const std::shared_ptr<Device>& device, Signature signature,
                               const Variant& identity, const Body& body) {
  std::deque<Tensor> moved;
  for (Field& field : signature.fields) {
    if (field.tensor() == nullptr || !*field.tensor()) continue;
    const Tensor& own = *field.tensor();
    field.value =
        &moved.emplace_back(own.moved_to(*device, own.address(), std::make_shared<Tensor>(own)));
  }
  Recording recording(device);
  QueueAdapter dynamic(recording, {.has_dynamic_shapes = true});
  launch_here(dynamic, std::move(signature), identity, body);
  return recording.commands();
}

struct Simulator {
  std::shared_ptr<Device> device = open_device("sim");
};

bool touches_memory(const ir::Kernel& kernel) {
  using enum ir::OpCode;
  return contains(kernel, kLoad) || contains(kernel, kLoadInvariant) || contains(kernel, kStore);
}

}  // namespace

void launch_user_kernel(Queue& queue, Signature signature, const Variant& identity,
                        const Body& body) {
  require_identifier(signature.op);
  for (const Field& field : signature.fields) require_identifier(field.name);
  if (queue.device().info().target) return launch_here(queue, std::move(signature), identity, body);
  const std::shared_ptr<Device> simulator = per_process<Simulator>().device;
  queue.submit([simulator, commands = record_on(simulator, std::move(signature), identity, body)] {
    const std::unique_ptr<Stream> stream = simulator->create_stream();
    for (const Command& command : commands) stream->submit(command);
    stream->synchronize();
  });
}

std::vector<Command> build_user_kernel(const ir::Target& target, const Signature& signature,
                                       const Variant& identity, const Body& body) {
  return record_on(open_offline_device(target), signature, identity, body);
}

Tensor UserLaunch::tensor_of(const lang::Argument& argument) const {
  if (!argument) return {};
  lang::expect(!argument.start, where,
               "this takes the whole of a kernel's tensor, and got a part of '{}'", argument.name);
  return signature.get<Tensor>(argument.name, "a tensor");
}

void run_skeleton(lang::Location where,
                  const std::function<SkeletonPlan(const UserLaunch&)>& choose,
                  const std::function<void(const std::any&, const Arguments&)>& build) {
  Context* const context = Context::current();
  ir::Builder& builder = lang::builder();
  lang::expect(context != nullptr && !builder.is_in_region() && !context->built_at, where,
               "a GEMM, attention or a loop over rows is a whole kernel, so it comes once, and in "
               "no loop or branch");
  const std::string origin = builder.describe(where);
  if (!context->is_planned) {
    try {
      context->skeleton = choose({context->queue, context->signature, where});
    } catch (const InputError& error) {
      fail("{}: {}", origin, error.what());
    }
    throw Planned();
  }
  // A skeleton starts while the kernel before still runs, and so would what precedes it.
  if (touches_memory(builder.kernel())) {
    const ir::Region wait = builder.region({}, [&](const ir::Values&) {
      lang::wait_for_previous_kernel(where);
      return ir::Values{};
    });
    std::vector<ir::Op>& ops = builder.kernel().body.ops;
    ops.insert(ops.begin(), wait.ops.begin(), wait.ops.end());
  }
  context->built_at = where;
  build(context->skeleton->plan.value, *context->arguments);
  context->ops_after_skeleton = builder.kernel().body.ops.size();
}

void rehearse(const std::function<void()>& body) {
  lang::builder().region({}, [&](const ir::Values&) {
    body();
    return ir::Values{};
  });
}

}  // namespace quark::ops
