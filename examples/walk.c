// Walks forward through a world, and writes the last frame to walk.ppm.
//
//     walk [PICTURE [MODEL_FOLDER]]
#include <quark/quark.h>
#include <stdio.h>
#include <stdlib.h>

static void check(quark_status status) {
  if (status == QUARK_OK) return;
  fprintf(stderr, "%s\n", quark_last_error());
  exit(2);
}

int main(int argc, char** argv) {
  quark_model* model;
  quark_executor* executor;
  quark_world* world;
  check(quark_model_load(argc > 2 ? argv[2] : NULL, NULL, &model));
  check(quark_executor_create(model, /*max_worlds=*/1, QUARK_LATENCY, &executor));
  check(quark_world_create(executor, /*seed=*/1, &world));
  if (argc > 1) check(quark_world_append_picture(world, argv[1]));

  const quark_model_info* info = quark_model_describe(model);
  const float turn = (float)(50 * info->mouse_scale);  // 50 pixels in each step.
  const int forward[] = {'W'};
  const quark_control control = {.buttons = forward, .button_count = 1, .mouse_dx = turn};
  quark_frames* frames = NULL;
  for (int step = 0; step < 4; ++step) {
    quark_frames_destroy(frames);
    check(quark_step(&world, &control, 1, &frames));
  }

  const size_t bytes = quark_frames_bytes(frames);
  const size_t frame_bytes = bytes / info->frames_per_step;
  uint8_t* rgb = malloc(bytes);
  check(quark_frames_download(frames, rgb, bytes));
  FILE* file = fopen("walk.ppm", "wb");
  if (file == NULL) {
    perror("walk.ppm");
    return 2;
  }
  fprintf(file, "P6 %d %d 255\n", info->frame_width, info->frame_height);
  fwrite(rgb + bytes - frame_bytes, 1, frame_bytes, file);
  fclose(file);
  printf("Wrote walk.ppm, made on %s\n", info->device_name);

  free(rgb);
  quark_frames_destroy(frames);
  quark_world_destroy(world);
  quark_executor_destroy(executor);
  quark_model_destroy(model);
}
