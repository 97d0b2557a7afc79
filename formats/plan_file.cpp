#include "formats/plan_file.h"

#include <weft/files.h>

#include "ir/fail.h"

#include <nlohmann/json.hpp>

#include <charconv>

template <class T> struct nlohmann::adl_serializer<std::optional<T>> {
  // NOLINTBEGIN(readability-identifier-naming)
  static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<T>());
  }
  // NOLINTEND(readability-identifier-naming)
};

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr int formatVersion = 1;
constexpr std::size_t checksumBytes = 32;

// Enumerators are written by name, so that a release may add and reorder them.
template <class Enum> using Names = std::vector<std::pair<Enum, std::string_view>>;

template <class Table, class Member> auto namesIn(const Table& table, Member member) {
  Names<std::remove_cvref_t<decltype(table[0].*member)>> found;
  for (const auto& row : table)
    found.emplace_back(row.*member, row.name);
  return found;
}

const auto& namesOf(DType /*tag*/) {
  static const auto all = namesIn(dtypeTable, &DTypeInfo::dtype);
  return all;
}
const auto& namesOf(ScalarOp /*tag*/) {
  static const auto all = namesIn(scalarOpTable, &ScalarOpInfo::op);
  return all;
}
const auto& namesOf(Size::Kind /*tag*/) {
  using enum Size::Kind;
  static const Names<Size::Kind> all{{FloorDiv, "floordiv"}, {Mod, "mod"}, {Min, "min"}, {Max, "max"}};
  return all;
}
const auto& namesOf(Condition::Test /*tag*/) {
  using enum Condition::Test;
  static const Names<Condition::Test> all{{NonNegative, ">="}, {Zero, "=="}, {NonZero, "<>"}};
  return all;
}
const auto& namesOf(HostScalar::Source /*tag*/) {
  using enum HostScalar::Source;
  static const Names<HostScalar::Source> all{
      {Argument, "argument"}, {Size, "size"}, {Constant, "constant"}, {Op, "op"}};
  return all;
}
const auto& namesOf(KernelArgument::Kind /*tag*/) {
  using enum KernelArgument::Kind;
  static const Names<KernelArgument::Kind> all{{Buffer, "buffer"},  {Size, "size"},       {Multiplier, "multiplier"},
                                               {Shift, "shift"},    {ScalarLow, "low"},   {ScalarHigh, "high"},
                                               {FaultFlag, "flag"}, {FaultCode, "fault"}, {TensorMap, "map"}};
  return all;
}

template <class Enum> std::string_view nameOf(Enum value) {
  for (auto [known, name] : namesOf(value))
    if (known == value)
      return name;
  bug("a plan holds something that its format has no name for");
}

template <class Enum> Enum named(const Json& json) {
  for (auto [known, name] : namesOf(Enum()))
    if (name == json.get_ref<const std::string&>())
      return known;
  fail("it names '{}', which this release does not know", json.get<std::string>());
}

Json toBinary(const std::string& bytes) { return Json::binary({bytes.begin(), bytes.end()}); }
std::string fromBinary(const Json& json) { return {json.get_binary().begin(), json.get_binary().end()}; }

} // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage, bugprone-macro-parentheses): the JSON library
// looks these up by name.

#define WEFT_BY_NAME(Enum) \
  void to_json(Json& json, const Enum& value) { json = nameOf(value); } \
  void from_json(const Json& json, Enum& value) { value = named<Enum>(json); }
WEFT_BY_NAME(DType)
WEFT_BY_NAME(ScalarOp)
WEFT_BY_NAME(Size::Kind)
WEFT_BY_NAME(Condition::Test)
WEFT_BY_NAME(HostScalar::Source)
WEFT_BY_NAME(KernelArgument::Kind)

// A size is [constant, term...]; a term is [coefficient, atom...]; an atom is a name or [kind, left, right].
void to_json(Json& json, const Size& size) {
  json = Json::array({size.constant()});
  for (const Size::Term& term : size.terms()) {
    Json& factors = json.emplace_back(Json::array({term.coefficient}));
    for (const Size::AtomRef& atom : term.factors)
      factors.push_back(atom->kind == Size::Kind::Symbol ? Json(atom->name)
                                                         : Json::array({atom->kind, atom->left, atom->right}));
  }
}

void from_json(const Json& json, Size& size) {
  size = json.at(0).get<std::int64_t>();
  for (auto term = json.begin() + 1; term != json.end(); ++term) {
    Size value = term->at(0).get<std::int64_t>();
    for (auto atom = term->begin() + 1; atom != term->end(); ++atom)
      value = value * (atom->is_string() ? Size::symbol(*atom)
                                         : Size::apply(atom->at(0), atom->at(1).get<Size>(), atom->at(2).get<Size>()));
    size = size + value;
  }
}

void to_json(Json& json, const Scalar& value) { json = Json::array({value.dtype(), value.bits(0), value.bits(1)}); }
void from_json(const Json& json, Scalar& value) { value = Scalar::fromBits(json.at(0), json.at(1), json.at(2)); }

void to_json(Json& json, const Image& image) {
  json = {{"bytes", toBinary(image.bytes)},
          {"entries", image.entries},
          {"imports", image.imports},
          {"source", toBinary(image.source)}};
}
void from_json(const Json& json, Image& image) {
  image = {fromBinary(json.at("bytes")), json.at("entries"), json.at("imports"), fromBinary(json.at("source"))};
}

// These members' names are the format's keys.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Condition, value, test)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SizeRange, low, high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Target, sm, processor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameter, name, dtype, shape, isScalar, written, below, example, isOffsets, counted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Signature, name, arguments, results, requirements, exampleSizes, faults, counts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layout, strides, aligned)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HostScalar, source, dtype, op, operands, size, constant)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelArgument, kind, index, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorMap, buffer, length, count, stride, lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Launch, kernel, blocks, threads, work, arguments, sharedBytes, tensorMaps,
                                   persistentGroup)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Variant, layouts, guards, scratchBytes, scalars, launches, image, isGeneral)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan::Refusal, guards, example)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, variants, key, signature, target, ranges, largestWorkspace, refusals)

// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage, bugprone-macro-parentheses)

std::string encodePlan(const Plan& plan) {
  std::string payload;
  Json::to_cbor(plan, payload);
  std::string bytes = fmt::format("{} {} {}\n{}", planMagic, formatVersion, fingerprint(payload), payload);
  if (bytes.size() > maxPlanBytes)
    fail("the plan would take {} bytes; the limit is {}", bytes.size(), maxPlanBytes);
  return bytes;
}

Plan decodePlan(std::string_view bytes, std::string_view fileName) {
  if (!bytes.starts_with(planMagic))
    fail("{} is not a plan file; `weft compile` makes one", fileName);
  int version = 0;
  std::string_view rest = bytes.substr(std::min(bytes.size(), planMagic.size() + 1));
  std::from_chars(rest.begin(), rest.end(), version);
  if (version > formatVersion)
    fail("{} is a plan of format {}, but this release reads up to {}; use a later one", fileName, version,
         formatVersion);
  std::string start = fmt::format("{} {} ", planMagic, formatVersion);
  std::string_view payload = bytes.substr(std::min(bytes.size(), start.size() + checksumBytes + 1));
  if (!bytes.starts_with(start + fingerprint(payload) + "\n"))
    fail("{} is damaged: its checksum does not match", fileName);
  try {
    return Json::from_cbor(payload).get<Plan>();
  } catch (const Json::exception& error) {
    fail("{} is damaged: {}", fileName, error.what());
  } catch (const Error& error) {
    fail("{} cannot be read: {}", fileName, error.what());
  }
}

} // namespace weft
