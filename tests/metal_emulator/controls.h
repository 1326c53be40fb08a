// What tests can ask of the emulator, besides what Metal offers.
#pragma once

#include <cstdint>

namespace emulator {

struct Counts {
  int64_t references = 0;  // Retains less releases, where making an object is a retain.
  int64_t command_buffers = 0;
  int64_t dispatches = 0;
  int64_t unfinished = 0;  // Command buffers, just after the last commit.
};

extern "C" {
void emulator_counts(Counts* result);
/// Makes that message fail from now on, as Metal's would. Null ends that.
void emulator_fail(const char* selector);
/// Ends one command buffer halfway, as macOS does for the display's sake: the one that is committed
/// after `spared` more. For a test of another process, the next is also ended whenever the file
/// that `METAL_EMULATOR_INTERRUPT` names can be removed.
void emulator_interrupt(int spared);
}

}  // namespace emulator
