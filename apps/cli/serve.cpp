// `play` and `serve`.
#include <algorithm>
#include <memory>
#include <mutex>

#include "commands.h"
#include "core/check.h"
#include "listener.h"
#include "model_choice.h"
#include "platform/console.h"
#include "terminal/messages.h"

namespace quark::cli {
namespace {

using server::Admission;
using server::BatchScheduler;
using server::Listener;
using server::Refusal;

/// Ends the loading of a model that nobody waits for any more.
struct Stopped {};

std::unique_ptr<Listener> listen(const ServeOptions& options) {
  try {
    return std::make_unique<Listener>(options.host, options.port.value_or(kDefaultPort));
  } catch (const InputError&) {
    if (options.port || !options.opens_browser) throw;
    return std::make_unique<Listener>(options.host, 0);
  }
}

std::vector<std::string> host_names(const ServeOptions& options, const Listener& listener) {
  std::vector<std::string> names = options.allowed_hosts;
  for (const std::string& name : {options.host, listener.authority()}) {
    if (std::ranges::count(name, ':') > 1) continue;  // An IPv6 address.
    names.push_back(name.substr(0, name.find(':')));
  }
  return names;
}

/// A CPU commits before it hands over the pixels, and so gains nothing from doing it apart.
Schedule default_schedule(const ModelInfo& model, int max_worlds) {
  return max_worlds == 1 && model.device.starts_with("cuda") ? Schedule::kLatency
                                                             : Schedule::kThroughput;
}

void open_page(const std::string& address) {
  platform::open_in_browser(address, [] {
    platform::write_text(stderr,
                         "quark: note: no browser could be started: open the address yourself\n");
  });
}

void load_and_run(const ServeOptions& options, const ModelOptions& model_options,
                  std::optional<Opening> picture, Admission& admission) {
  const ModelChoice choice(options.model);
  if (picture) choice.note_if_demo();
  if (!picture) picture = choice.seed_picture;
  const Model model(choice.path, model_options);
  const ModelInfo& info = model.info();
  const Schedule schedule = options.schedule.value_or(default_schedule(info, options.max_worlds));
  std::list<BatchScheduler> schedulers =
      BatchScheduler::for_worlds(model, options.max_worlds, schedule);
  const server::Offer offer = {info, schedule, choice.is_demo, options.image.has_value(),
                               schedulers.front().executor().most_state_bytes()};
  const auto first = picture ? std::make_shared<Frames>(picture->frames_for(info)) : nullptr;
  picture.reset();
  print_note(fmt::format("ready for {} {} on {}. Ctrl-C stops it", options.max_worlds,
                         options.max_worlds == 1 ? "player" : "players", info.device_name));
  admission.run(std::move(schedulers), offer, {first, options.seed, options.quality});
}

}  // namespace

void serve(const ServeOptions& options, const ModelOptions& model_options) {
  std::optional<Opening> picture;
  if (options.image) picture.emplace(*options.image);
  Admission admission(options.max_worlds);
  const std::unique_ptr<Listener> listener = listen(options);
  // A name means a proxy, through which strangers reach even loopback.
  const bool makes_token =
      !options.token && (!listener->is_loopback() || !options.allowed_hosts.empty());
  const std::optional<std::string> token = makes_token ? server::make_token() : options.token;
  server::Site site(token, host_names(options, *listener));

  listener->start(std::move(site), admission, std::chrono::seconds(options.max_silence));
  const platform::GracefulStop stop(
      [&] { admission.close(Refusal::kStopping, "the server is stopping"); });

  // Only once a download or the loading has begun, by when most mistakes in the arguments have
  // shown.
  const std::string address =
      fmt::format("http://{}/{}", listener->authority(), makes_token ? "#token=" + *token : "");
  std::once_flag announced;
  const ProgressWatcher watcher([&](std::string_view task, int64_t done, int64_t total) {
    if (admission.is_closed()) throw Stopped();
    std::call_once(announced, [&] {
      print_result(fmt::format("Play at {}", address));
      if (options.opens_browser) open_page(address);
    });
    admission.tell_progress(task, done, total);
  });

  try {
    load_and_run(options, model_options, std::move(picture), admission);
  } catch (const Stopped&) {
    // The players have been told.
  } catch (const std::exception&) {
    // The cause may name the server's files.
    admission.close(Refusal::kFailed, "the server has failed, and its log says why");
    throw;
  }
  if (const std::optional<std::string> failure = admission.failure()) throw Error(*failure);
}

}  // namespace quark::cli
