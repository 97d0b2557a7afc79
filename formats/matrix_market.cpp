#include <weft/files.h>
#include <weft/matrix_market.h>

#include "ir/evaluate.h"
#include "ir/fail.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

namespace weft {
namespace {

/// The offsets take memory for each row, however few entries the file holds.
constexpr std::int64_t maxRows = INT32_MAX;

/// The words of a file, line by line.
class Words {
public:
  Words(std::string_view text, std::string file) : rest_(text), file_(std::move(file)) {}

  template <class... Args> [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail("{}:{}: {}", file_, number_, fmt::format(format, std::forward<Args>(args)...));
  }

  /// Goes on to the next line that is not blank, nor a comment unless it is the first. Returns whether there is one.
  bool nextLine() {
    if (std::string_view extra = next(); !extra.empty() && extra[0] != '%')
      refuse("'{:.40}' is one word too many", extra);
    for (bool first = number_ == 0; !rest_.empty();) {
      line_ =
          rest_.substr(0, std::ranges::find_if(rest_, [](char c) { return c == '\n' || c == '\r'; }) - rest_.begin());
      rest_.remove_prefix(line_.size());
      rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest_.size(), 1));
      ++number_;
      skipSpaces();
      if (!line_.empty() && (first || line_[0] != '%'))
        return true;
    }
    return false;
  }

  /// Returns the position of the next word among these, whatever its case.
  std::size_t oneOf(std::initializer_list<std::string_view> choices) {
    std::string_view word = next();
    const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) {
      return std::ranges::equal(word, choice,
                                [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); });
    });
    if (found == choices.end())
      refuse("expected {}, not {:?}", fmt::join(choices, " or "), word.substr(0, 40));
    return found - choices.begin();
  }

  template <class T> T number(std::string_view what) {
    std::string_view word = next(), digits = word.substr(word.starts_with('+') && !word.starts_with("+-") ? 1 : 0);
    T value{};
    auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (word.empty())
      refuse("the line ends before {}", what);
    if (end != digits.end() || error == std::errc::invalid_argument)
      refuse("expected {}, not {:?}", what, word.substr(0, 40));
    if (error != std::errc())
      refuse("{:.40} is out of range for {}", word, what);
    return value;
  }

private:
  static bool isSpace(char c) { return c == ' ' || c == '\t'; }
  void skipSpaces() { line_.remove_prefix(std::ranges::find_if_not(line_, isSpace) - line_.begin()); }

  std::string_view next() {
    std::string_view word = line_.substr(0, std::ranges::find_if(line_, isSpace) - line_.begin());
    line_.remove_prefix(word.size());
    skipSpaces();
    return word;
  }

  std::string_view rest_, line_;
  std::string file_;
  std::int64_t number_ = 0;
};

Array makeLine(DType dtype, std::int64_t count) { return Array::zeros(dtype, {&count, 1}); }

void* elementOf(const Array& line, std::int64_t index) {
  return static_cast<char*>(line.data) + index * bytesOf(line.dtype);
}

class Reader {
public:
  Reader(std::string_view text, std::string file, const SparseDTypes& dtypes)
      : words_(text, std::move(file)), dtypes_(dtypes) {}

  SparseArrays run() {
    readHeader();
    isArray_ ? readArray() : readCoordinates();
    if (words_.nextLine())
      words_.refuse("there are more entries than the size line promises");
    return byRows();
  }

private:
  enum class Field : std::uint8_t { Real, Double, Integer, Unsigned, Complex, Pattern };
  enum class Symmetry : std::uint8_t { General, Symmetric, Skew, Hermitian };

  void readHeader() {
    words_.nextLine();
    words_.oneOf({"%%MatrixMarket", "%MatrixMarket"});
    words_.oneOf({"matrix"});
    isArray_ = words_.oneOf({"coordinate", "array"}) == 1;
    field_ = static_cast<Field>(words_.oneOf({"real", "double", "integer", "unsigned-integer", "complex", "pattern"}));
    symmetry_ = static_cast<Symmetry>(words_.oneOf({"general", "symmetric", "skew-symmetric", "hermitian"}));
    if (isArray_ && field_ == Field::Pattern)
      words_.refuse("an array cannot be a pattern");
    static constexpr std::array own{DType::F64, DType::F64, DType::I64, DType::U64, DType::C128, DType::F64};
    dtype_ = dtypes_.values.value_or(own[static_cast<int>(field_)]);

    if (!words_.nextLine())
      words_.refuse("the file ends before its size line");
    height_ = words_.number<std::int64_t>("the number of rows");
    width_ = words_.number<std::int64_t>("the number of columns");
    promised_ = isArray_ ? 0 : words_.number<std::int64_t>("the number of entries");
    if (std::min({height_, width_, promised_}) < 0)
      words_.refuse("a size cannot be negative");
    if (height_ > maxRows)
      words_.refuse("there are {} rows; the limit is {}", height_, maxRows);
    if (symmetry_ != Symmetry::General && height_ != width_)
      words_.refuse("a symmetric matrix must be square, not {} by {}", height_, width_);
  }

  void readCoordinates() {
    for (std::int64_t count = 0; count < promised_; ++count) {
      if (!words_.nextLine())
        words_.refuse("the file ends after {} of the {} entries that it promises", count, promised_);
      auto row = words_.number<std::int64_t>("a row"), column = words_.number<std::int64_t>("a column");
      if (row < 1 || row > height_ || column < 1 || column > width_)
        words_.refuse("({}, {}) is outside a matrix of {} by {}, which counts from 1", row, column, height_, width_);
      addBoth(row - 1, column - 1, readValue());
    }
  }

  /// Column by column, and if the matrix is symmetric only what is not above the diagonal.
  void readArray() {
    for (std::int64_t column = 0; column < width_ && height_ > 0; ++column) {
      std::int64_t first = symmetry_ == Symmetry::General ? 0 : column + (symmetry_ == Symmetry::Skew ? 1 : 0);
      for (std::int64_t row = first; row < height_; ++row) {
        if (!words_.nextLine())
          words_.refuse("the file ends before the entry at ({}, {})", row + 1, column + 1);
        if (Scalar value = readValue(); value.complex() != 0.0)
          addBoth(row, column, value);
      }
    }
  }

  Scalar readValue() {
    switch (field_) {
    case Field::Integer: return words_.number<std::int64_t>("an integer");
    case Field::Unsigned: return words_.number<std::uint64_t>("an unsigned integer");
    case Field::Pattern: return 1;
    case Field::Complex:
      return std::complex<double>{words_.number<double>("a real part"), words_.number<double>("an imaginary part")};
    default: return words_.number<double>("a number");
    }
  }

  void addBoth(std::int64_t row, std::int64_t column, const Scalar& value) {
    add(row, column, value);
    if (symmetry_ == Symmetry::General || row == column)
      return;
    ScalarOp mirror = symmetry_ == Symmetry::Skew ? ScalarOp::Negative : ScalarOp::Conj;
    add(column, row,
        symmetry_ == Symmetry::Symmetric
            ? value
            : evaluate(mirror, {&value, 1}, value.dtype())); // NOLINT(readability-suspicious-call-argument)
  }

  void add(std::int64_t row, std::int64_t column, const Scalar& value) {
    Scalar held = value.cast(dtype_);
    bool rounds = isComplex(dtype_) || (isFloat(dtype_) && value.complex().imag() == 0);
    if (!rounds && held.complex() != value.complex())
      words_.refuse("{} cannot be held in {}", value, dtype_);
    places_.emplace_back(row, column);
    values_.resize(values_.size() + bytesOf(dtype_));
    held.store(&values_.end()[-bytesOf(dtype_)]);
  }

  DType indexType(std::optional<DType> wanted, std::int64_t largest) const {
    DType dtype = wanted.value_or(std::max(std::ssize(places_), width_) <= INT32_MAX ? DType::I32 : DType::I64);
    if (!isInteger(dtype) || Scalar::fromReal(dtype, HUGE_VAL).real() < static_cast<double>(largest))
      words_.refuse("indices up to {} cannot be held in {}", largest, dtype);
    return dtype;
  }

  SparseArrays byRows() const {
    std::int64_t count = std::ssize(places_), bytes = bytesOf(dtype_);
    SparseArrays matrix{makeLine(indexType(dtypes_.offsets, count), height_ + 1),
                        makeLine(indexType(dtypes_.columns, width_ - 1), count), makeLine(dtype_, count), height_,
                        width_};
    // Each offset first counts its row, then moves to the row's end, and is brought back by placing the entries.
    auto offset = [&](std::int64_t row, std::int64_t step) {
      std::int64_t value = Scalar::load(matrix.offsets.dtype, elementOf(matrix.offsets, row)).integer() + step;
      Scalar::fromBits(matrix.offsets.dtype, value).store(elementOf(matrix.offsets, row));
      return value;
    };
    for (auto [row, column] : places_)
      offset(row, 1);
    for (std::int64_t row = 0, total = 0; row <= height_; ++row)
      total = offset(row, total);
    for (std::int64_t entry = count; entry-- > 0;) {
      std::int64_t place = offset(places_[entry].first, -1);
      Scalar::fromBits(matrix.columns.dtype, places_[entry].second).store(elementOf(matrix.columns, place));
      std::memcpy(elementOf(matrix.values, place), &values_[entry * bytes], bytes);
    }
    return matrix;
  }

  Words words_;
  const SparseDTypes& dtypes_;
  bool isArray_ = false;
  Field field_ = Field::Real;
  Symmetry symmetry_ = Symmetry::General;
  DType dtype_ = DType::F64;
  std::int64_t height_ = 0, width_ = 0, promised_ = 0;
  std::vector<std::pair<std::int64_t, std::int64_t>> places_;
  std::vector<char> values_;
};

} // namespace

SparseArrays readMatrixMarket(const std::filesystem::path& path, const SparseDTypes& dtypes) {
  std::string bytes = readFile(path);
  std::string_view text = withoutByteOrderMark(bytes);
  if (text.contains('\0'))
    fail("{}: a Matrix Market file is plain text, but this holds zero bytes; is it compressed, or UTF-16?",
         path.string());
  return Reader(text, path.string(), dtypes).run();
}

} // namespace weft
