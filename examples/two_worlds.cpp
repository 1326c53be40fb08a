// Plays two worlds of the demo model in one batch: one turns left, and the other right.
#include <array>
#include <iostream>
#include <vector>

#include <quark/core/error.h>
#include <quark/engine/executor.h>

int main() try {
  const quark::Model model(quark::demo_model_folder());
  quark::Executor executor(model, /*max_worlds=*/2);
  quark::World left = executor.create_world(/*seed=*/1);
  quark::World right = executor.create_world(/*seed=*/1);

  const quark::Frames picture = {.count = 1, .height = 1, .width = 1, .rgb = {0, 0, 0}};
  executor.append_frame(left, picture);
  executor.append_frame(right, picture);

  const auto turn = static_cast<float>(75 * model.info().mouse_scale);
  const std::array worlds = {&left, &right};
  const std::array controls = {quark::Control{.buttons = {'W'}, .mouse_dx = -turn},
                               quark::Control{.buttons = {'W'}, .mouse_dx = turn}};
  std::vector<quark::Frames> frames;
  for (int step = 0; step < 4; ++step) frames = executor.step(worlds, controls);

  std::cout << "Each step gave each world " << frames[0].count << " frames of " << frames[0].width
            << " x " << frames[0].height << " on " << model.info().device_name << ".\n";
  return frames[0] == frames[1] ? 1 : 0;
} catch (const quark::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
