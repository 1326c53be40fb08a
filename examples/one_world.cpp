// Walks through the demo world for a few steps.
#include <iostream>

#include <quark/core/error.h>
#include <quark/engine/engine.h>

int main() try {
  quark::Engine engine(quark::demo_model_folder(), {.device = "auto"}, /*seed=*/1);

  // One black pixel, stretched to the frame. From any picture, the demo cuts to the place it knows.
  const quark::Frames picture = {.count = 1, .height = 1, .width = 1, .rgb = {0, 0, 0}};
  engine.append_frame(picture);

  const auto turn = static_cast<float>(50 * engine.model().info().mouse_scale);  // 50 pixels.
  for (int step = 0; step < 4; ++step) {
    const quark::Frames frames = engine.gen_frame({.buttons = {'W'}, .mouse_dx = turn});
    std::cout << frames.count << " frames of " << frames.width << " x " << frames.height << '\n';
  }
} catch (const quark::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
