// Runs the tests inside an embedded interpreter.
#include <gtest/gtest.h>
#include <pybind11/embed.h>

#include "cpython/attributes.h"
#include "cpython/scalars.h"
#include "engine/frames.h"
#include "engine/hook_frame.h"
#include "match/tensor.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);

  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  // This selects the build's virtual environment, which has NumPy.
  PyConfig_SetBytesString(&config, &config.program_name, PYTHON_EXECUTABLE);
  const pybind11::scoped_interpreter interpreter(&config);

  sotguard::ImportNumPy();
  sotguard::InitScalars();
  sotguard::InitAttributeReader();
  sotguard::InitFrames();
  sotguard::InitHookFrameType();
  return RUN_ALL_TESTS();
}
