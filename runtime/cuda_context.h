#pragma once

// The driver's state for the calling thread, changed for a while and then put back.

#include <weft/runtime.h>

#include "runtime/cuda_driver.h"

namespace weft::runtime::cu {

inline constexpr int mostDevices = 64;

/// Makes a context of a device current: the given one, or else the primary one, which is opened on first use. If the
/// thread had none, the primary one stays, as it does after a call to the CUDA runtime.
class Current {
public:
  Current(int ordinal, Context context);
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

private:
  std::optional<Handle> previous_;
};

/// While any thread captures a graph, the driver refuses calls that set things up, and spoils the capture. This allows
/// them, which is safe for those that touch no stream.
class OutsideCapture {
public:
  OutsideCapture() { driver().swapCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { driver().swapCaptureMode(&mode_); }

private:
  int mode_ = relaxedCapture;
};

/// The stream's context must be current.
bool isCapturing(Stream stream);

} // namespace weft::runtime::cu
