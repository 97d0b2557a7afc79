#include "tests/emulator/tensor_cores.h"

#include "tests/emulator/async.h"
#include "tests/emulator/grid.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <sstream>
#include <vector>

namespace weft::emulator {
namespace {

using Word = std::uint32_t;
using Line = std::array<float, 16>;

Word lane() { return thread::index() % 32; }

float widen(std::uint16_t bits, bool isBrain) {
  return isBrain ? std::bit_cast<float>(Word{bits} << 16) : static_cast<float>(std::bit_cast<_Float16>(bits));
}

/// 16 elements along the depth. Lane `first + k / 2 % 4` has element `k` in the first register below 8, or in the
/// second.
Line gather(Word first, const std::array<Word, 32>& low, const std::array<Word, 32>& high, bool isBrain) {
  Line line;
  for (int k = 0; k < 16; ++k)
    line[k] = widen((k < 8 ? low : high)[first + k / 2 % 4] >> k % 2 * 16, isBrain);
  return line;
}

/// A thread's two rows of a left operand in registers.
std::array<Line, 2> rowsOf(const std::uint64_t* registers, bool isBrain) {
  std::array<std::array<Word, 32>, 4> all;
  for (int i = 0; i < 4; ++i)
    all[i] = thread::meet(~0U, registers[i]);
  return {gather(lane() & ~3U, all[0], all[2], isBrain), gather(lane() & ~3U, all[1], all[3], isBrain)};
}

/// The hardware keeps a few more bits than an f32 has, and rounds towards zero.
float addProducts(float sum, const Line& a, const Line& b) {
  double exact = sum;
  for (int k = 0; k < 16; ++k)
    exact += static_cast<double>(a[k]) * b[k];
  auto rounded = static_cast<float>(exact);
  return std::isfinite(rounded) && std::abs(rounded) > std::abs(exact) ? std::nextafter(rounded, 0.0F) : rounded;
}

void loadMatrices(const char* details, const std::uint64_t* operands, Word* members) {
  std::array<Word, 32> lines = thread::meet(~0U, operands[0]);
  bool transposed = std::stoi(details) != 0;
  for (Word matrix = 0; matrix < 4; ++matrix) {
    std::array<std::uint16_t, 2> pair{};
    for (Word e = 0; e < 2; ++e) {
      Word row = lane() / 4, column = lane() % 4 * 2 + e;
      auto* line =
          static_cast<std::uint16_t*>(check(sharedAt(lines[8 * matrix + (transposed ? column : row)]), 16, 16));
      pair[e] = line[transposed ? row : column];
    }
    members[matrix] = std::bit_cast<Word>(pair);
  }
}

void multiplyMatrices(const char* details, const std::uint64_t* operands, Word* members) {
  bool isBrain = std::string_view(details).ends_with("bf16");
  std::array<Line, 2> rows = rowsOf(operands + 4, isBrain);
  std::array<Word, 32> low = thread::meet(~0U, operands[8]), high = thread::meet(~0U, operands[9]);
  for (Word i = 0; i < 4; ++i)
    members[i] = std::bit_cast<Word>(addProducts(std::bit_cast<float>(static_cast<Word>(operands[i])), rows[i / 2],
                                                 gather((lane() % 4 * 2 + i % 2) * 4, low, high, isBrain)));
}

void multiplyDoubles(const char* /*details*/, const std::uint64_t* operands, Word* members) {
  auto share = [&](int operand) {
    return [low = thread::meet(~0U, operands[operand]), high = thread::meet(~0U, operands[operand] >> 32)](Word lane) {
      return std::bit_cast<double>(std::array{low[lane], high[lane]});
    };
  };
  std::array rows{share(4), share(5)};
  auto columns = share(6);
  for (Word i = 0; i < 4; ++i) {
    auto sum = std::bit_cast<double>(operands[i]);
    for (Word k = 0; k < 4; ++k)
      sum = std::fma(rows[i / 2]((lane() & ~3U) + k), columns((lane() % 4 * 2 + i % 2) * 4 + k), sum);
    std::memcpy(members + 2L * i, &sum, sizeof sum);
  }
}

struct GroupProduct {
  bool isBrain = false, isHeld = false, leftIsTransposed = false, rightIsTransposed = false;
  struct Step {
    std::array<Line, 2> rows;
    std::uint64_t left, right;
  };
  std::vector<Step> steps;
  std::vector<Word> sums;
};

/// One thread's latest products, by their numbers, and how many it has started and finished.
struct Products {
  static constexpr Word kept = 8, token = 0x7fd80000, tokenMask = 0xfffff800;
  std::array<GroupProduct, kept> latest;
  Word started = 0, finished = 0;

  Word resolve(Word sum) const {
    Word number = sum >> 8 & (kept - 1);
    if ((sum & tokenMask) != token)
      return sum;
    if ((number - finished) % kept < started - finished)
      thread::fault("a sum is used before its product has been waited for");
    return latest[number].sums.at(sum & 255);
  }
};

Products& ownProducts() {
  static std::map<std::pair<unsigned, unsigned>, Products> all;
  return all[{thread::block(), thread::index()}];
}

Line lineOf(std::uint64_t description, Word own, bool transposed, bool isBrain) {
  auto field = [&](int first) { return (description >> first & 0x3fff) << 4; };
  if (description >> 62 != 1)
    thread::fault("a tile is described with a swizzle that is not modelled");
  char* start = sharedAt(field(0), 0x3ffff);
  Line line;
  for (Word k = 0; k < 16; k += transposed ? 1 : 8) {
    std::uint64_t offset = transposed ? own / 64 * field(16) + k / 8 * field(32) + k % 8 * 128 + own % 64 * 2
                                      : own / 8 * field(32) + own % 8 * 128 + k * 2;
    auto* elements = reinterpret_cast<std::uint16_t*>(swizzled(start + offset));
    if (k == 0 || k >= (transposed ? 15 : 8))
      elements = static_cast<std::uint16_t*>(check(elements, 2, 2));
    for (Word i = 0; i < (transposed ? 1 : 8); ++i)
      line[k + i] = widen(elements[i], isBrain);
  }
  return line;
}

void finishProducts(std::uint64_t pending) {
  for (Products& own = ownProducts(); own.started - own.finished > pending; ++own.finished) {
    GroupProduct& product = own.latest[own.finished % Products::kept];
    for (Word& sum : product.sums)
      sum = own.resolve(sum);
    for (GroupProduct::Step& step : product.steps) {
      for (Word half = 0; half < 2 && !product.isHeld; ++half)
        step.rows[half] = lineOf(step.left, thread::index() / 32 % 4 * 16 + lane() / 4 + 8 * half,
                                 product.leftIsTransposed, product.isBrain);
      for (Word first = 0; first < product.sums.size(); first += first % 2 ? 3 : 1) {
        Line column =
            lineOf(step.right, first / 4 * 8 + lane() % 4 * 2 + first % 2, product.rightIsTransposed, product.isBrain);
        for (Word half = 0; half < 2; ++half) {
          Word& sum = product.sums[first + 2 * half];
          sum = std::bit_cast<Word>(addProducts(std::bit_cast<float>(sum), step.rows[half], column));
        }
      }
    }
  }
}

void startProduct(const char* details, const std::uint64_t* operands, Word* members) {
  GroupProduct product;
  std::string dtype;
  Word columns = 0, steps = 0;
  bool adds = false;
  std::istringstream(details) >> dtype >> columns >> steps >> adds >> product.isHeld >> product.leftIsTransposed >>
      product.rightIsTransposed;
  product.isBrain = dtype == "bf16";
  product.sums.resize(columns / 2);
  for (Word& sum : product.sums)
    sum = adds ? *operands++ : 0;
  for (Word step = 0; step < steps; ++step, operands += product.isHeld ? 5 : 2)
    product.steps.push_back({product.isHeld ? rowsOf(operands, product.isBrain) : std::array<Line, 2>(), operands[0],
                             operands[product.isHeld ? 4 : 1]});
  Products& own = ownProducts();
  Word number = own.started++ % Products::kept;
  for (Word i = 0; i < columns / 2; ++i)
    members[i] = Products::token | number << 8 | i;
  own.latest[number] = std::move(product);
}

void awaitProducts(const char* details, const std::uint64_t* operands, Word* members) {
  Word pending = 0, count = 0;
  std::istringstream(details) >> pending >> count;
  finishProducts(pending);
  const Products& own = ownProducts();
  for (Word i = 0; i < count; ++i)
    members[i] = own.resolve(operands[i]);
}

} // namespace

void addTensorCoreIntrinsics(std::map<std::string, Intrinsic, std::less<>>& table) {
  table["// load matrices"] = waiting(loadMatrices);
  table["// multiply matrices"] = waiting(multiplyMatrices);
  table["// multiply doubles"] = waiting(multiplyDoubles);
  table["// group product"] = waiting(startProduct);
  table["// await group products"] = plain(awaitProducts);
  table["llvm.nvvm.wgmma.wait_group.sync.aligned"] = plain(finishProducts);
}

} // namespace weft::emulator
