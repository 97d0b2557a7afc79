#include "tools/settings.h"

#include "ir/fail.h"

#include <algorithm>

namespace weft::cli {

Scalar parseScalar(const std::string& name, std::string_view text, DType dtype) {
  if (text == "true" || text == "false")
    return text == "true";
  if (auto integer = parseNumber<std::int64_t>(text); integer && !isFloat(dtype))
    return *integer;
  if (auto integer = parseNumber<std::uint64_t>(text))
    return *integer;
  if (auto real = parseNumber<double>(text))
    return *real;
  std::size_t comma = isComplex(dtype) ? text.find(',') : text.npos;
  auto real = parseNumber<double>(text.substr(0, comma)), imaginary = parseNumber<double>(text.substr(comma + 1));
  if (!real || !imaginary)
    fail("{}: '{}' is not a number", name, text);
  return std::complex(*real, *imaginary);
}

std::map<std::string, std::string> parseSettings(const std::vector<std::string>& given,
                                                 const std::vector<std::string>& names, std::string_view flag) {
  std::map<std::string, std::string> settings;
  for (const std::string& setting : given) {
    std::string name = setting.substr(0, setting.find('='));
    if (name == setting || !std::ranges::contains(names, name))
      fail("{} {}: expected NAME=VALUE, where the program's names are: {}", flag, setting,
           names.empty() ? "(none)" : fmt::format("{}", fmt::join(names, ", ")));
    settings[name] = setting.substr(name.size() + 1);
  }
  return settings;
}

SizeRanges rangesOf(const Signature& signature, const Options& options) {
  SizeRanges ranges;
  for (const auto& [name, text] : parseSettings(options.sizes, signature.symbols(), "--size")) {
    std::size_t dots = text.find("..");
    auto low = parseNumber<std::int64_t>(text.substr(0, dots)),
         high = dots == text.npos ? low : parseNumber<std::int64_t>(text.substr(dots + 2));
    if (!low || !high)
      fail("--size {}: '{}' is not an integer or a range such as 1..8192", name, text);
    ranges[name] = {*low, *high};
  }
  return ranges;
}

std::map<std::size_t, std::string>
matchFiles(const std::vector<std::string>& given, const std::vector<std::string>& names, std::string_view flag,
           const std::function<std::size_t(std::size_t, const std::string&)>& filled) {
  std::map<std::size_t, std::string> files;
  auto add = [&](std::size_t first, const std::string& file) {
    for (std::size_t position = first; position < first + (filled ? filled(first, file) : 1); ++position)
      if (!files.emplace(position, file).second)
        fail("{} names {} twice", flag, names[position]);
  };
  std::vector<std::string> unnamed;
  for (const std::string& entry : given) {
    std::string name = entry.substr(0, entry.find('='));
    auto found = std::ranges::find(names, name);
    bool isPath = name == entry || (found == names.end() && (name.contains('/') || std::filesystem::exists(entry)));
    if (isPath)
      unnamed.push_back(entry);
    else if (found == names.end())
      fail("{} {}: the program has no tensor named {}; it has {}", flag, entry, name, fmt::join(names, ", "));
    else
      add(found - names.begin(), entry.substr(name.size() + 1));
  }
  for (std::size_t position = 0; const std::string& file : unnamed) {
    while (files.contains(position))
      ++position;
    if (position >= names.size())
      fail("{} is given {} times, but the program has {} such tensor(s)", flag, given.size(), names.size());
    add(position, file);
  }
  return files;
}

} // namespace weft::cli
