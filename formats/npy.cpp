#include <weft/files.h>
#include <weft/npy.h>

#include "ir/fail.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

namespace weft {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
/// NumPy's letter for each `Category`.
constexpr std::string_view kindLetters = "biufc";

bool isNumpyType(DType dtype) { return !isNarrowFloat(dtype) || dtype == DType::F16; }

Array convert(const Buffer& source, DType dtype) {
  Array result = Array::zeros(dtype, source.shape());
  for (std::int64_t i = 0, count = result.count(); i < count; ++i)
    source.at(i).cast(dtype).store(static_cast<char*>(result.data) + i * bytesOf(dtype));
  return result;
}

/// The header is a Python dictionary: `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }`.
class Header {
public:
  Header(std::string_view text, std::string file) : file_(std::move(file)) {
    std::string_view type = valueOf(text, "descr");
    if (type.starts_with('['))
      fail("{}: holds a structured array; save each field as its own file", file_);
    type_ = type.substr(1, type.find(type[0], 1) - 1);
    std::string_view order = valueOf(text, "fortran_order");
    fortran = order.starts_with("True");
    std::string_view sizes = valueOf(text, "shape");
    if ((!fortran && !order.starts_with("False")) || !sizes.starts_with('(') || !sizes.contains(')'))
      damaged();
    for (sizes = skip(sizes.substr(1), " "); sizes[0] != ')'; sizes = skip(sizes, "L, ")) {
      auto [end, error] = std::from_chars(sizes.begin(), sizes.end(), shape.emplace_back());
      if (error != std::errc() || shape.back() < 0)
        damaged();
      sizes.remove_prefix(end - sizes.begin());
    }
  }

  bool isBigEndian() const { return type_.starts_with('>'); }

  DType dtype(std::optional<DType> wanted) const {
    std::string_view type = skip(type_, "<>=|");
    int bytes = 0;
    if (type.size() > 1 && std::from_chars(type.begin() + 1, type.end(), bytes).ptr == type.end()) {
      if (bool raw = type[0] == 'V' || type == "f1";
          raw && wanted && !isNumpyType(*wanted) && bytesOf(*wanted) == bytes)
        return *wanted;
      if (type == "V2")
        return DType::BF16;
      if (auto found = findDType(static_cast<Category>(kindLetters.find(type[0])), bytes); found && isNumpyType(*found))
        return *found;
    }
    fail("{}: NumPy's type '{}' is not one of Weft's dtypes", file_, type_);
  }

  std::vector<std::int64_t> shape;
  bool fortran = false;

private:
  [[noreturn]] void damaged() const { fail("{}: the .npy header is damaged", file_); }

  static std::string_view skip(std::string_view text, std::string_view characters) {
    return text.substr(std::min(text.find_first_not_of(characters), text.size()));
  }

  std::string_view valueOf(std::string_view text, std::string_view key) const {
    std::size_t at = text.find(key);
    std::string_view value = at == text.npos ? "" : skip(text.substr(std::min(at + key.size() + 1, text.size())), ": ");
    if (value.empty())
      damaged();
    return value;
  }

  std::string file_;
  std::string_view type_;
};

} // namespace

Array readNpy(const std::filesystem::path& path, std::optional<DType> wanted) {
  std::string file = path.string();
  auto bytes = std::make_shared<std::string>(readFile(path));
  std::string_view all = *bytes;
  if (all.starts_with("PK"))
    fail("{}: is a .npz archive; save the array with numpy.save", file);
  if (!all.starts_with(magic) || all.size() < 12)
    fail("{}: is not a .npy file", file);
  int version = static_cast<unsigned char>(all[6]);
  if (version < 1 || version > 3)
    fail("{}: has .npy format version {}; versions 1 to 3 are known", file, version);
  std::size_t lengthBytes = version == 1 ? 2 : 4, headerBytes = 0;
  std::memcpy(&headerBytes, &all[8], lengthBytes);
  std::size_t start = 8 + lengthBytes + headerBytes;
  if (start > all.size())
    fail("{}: ends inside its header", file);

  Header header(all.substr(8 + lengthBytes, headerBytes), file);
  DType dtype = header.dtype(wanted);
  if (header.fortran)
    std::ranges::reverse(header.shape);
  Array array{Buffer(), bytes};
  try {
    static_cast<Buffer&>(array) = Buffer::dense(bytes->data() + start, dtype, header.shape);
  } catch (const Error& error) {
    fail("{}: {}", file, error.what());
  }
  if (std::cmp_not_equal(array.bytes(), all.size() - start))
    fail("{}: its header promises {} bytes of data but it holds {}", file, array.bytes(), all.size() - start);
  if (header.fortran) {
    std::reverse(array.sizes.begin(), array.sizes.begin() + array.rank);
    std::reverse(array.strides.begin(), array.strides.begin() + array.rank);
  }
  if (int width = bytesOf(realType(dtype)); header.isBigEndian())
    for (char* part = bytes->data() + start; part != all.end(); part += width)
      std::reverse(part, part + width);
  return wanted && !isNumpyType(*wanted) && dtype == DType::F32 ? convert(array, *wanted) : array;
}

void writeNpy(const std::filesystem::path& path, const Buffer& buffer) {
  if (buffer.device.isCuda())
    fail("cannot write {} from GPU memory; copy the array to the CPU first", path.string());
  DType dtype = isNumpyType(buffer.dtype) ? buffer.dtype : DType::F32;
  Array dense = dtype == buffer.dtype && buffer.isDense() ? Array{buffer, {}} : convert(buffer, dtype);
  std::string header = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   bytesOf(dtype) == 1 ? '|' : '<', kindLetters[static_cast<int>(info(dtype).category)],
                                   bytesOf(dtype), fmt::join(dense.shape(), ", "), dense.rank == 1 ? "," : "");
  // NumPy starts the data on a multiple of 64 bytes.
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';
  std::string version{1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  writeFile(path,
            {magic, version, header, {static_cast<const char*>(dense.data), static_cast<std::size_t>(dense.bytes())}});
}

} // namespace weft
