#pragma once

#include <string>

namespace weft::runtime {

/// An NVTX range, which NVIDIA's profilers show around what is launched in it. It costs a test if none is attached.
class ProfilerRange {
public:
  explicit ProfilerRange(const std::string& name);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange(); // NOLINT(performance-trivially-destructible): it is so only in a build without NVTX.
};

} // namespace weft::runtime
