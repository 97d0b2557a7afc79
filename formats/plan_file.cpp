#include "formats/plan_file.h"

#include <weft/files.h>

#include <nlohmann/json.hpp>

namespace weft {

using Json = nlohmann::json;

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): the JSON library looks these up by name.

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
  json = Json::array({Json::binary({image.bytes.begin(), image.bytes.end()}), image.entries, image.imports});
}
void from_json(const Json& json, Image& image) {
  const auto& bytes = json.at(0).get_binary();
  image = {{bytes.begin(), bytes.end()}, json.at(1), json.at(2)};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Condition, value, test)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layout, strides, aligned)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HostScalar, source, dtype, op, operands, size, constant)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelArgument, kind, index, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorMap, buffer, length, count, stride, lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Launch, kernel, blocks, threads, work, arguments, sharedBytes, tensorMaps,
                                   persistentGroup)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Variant, layouts, guards, scratchBytes, scalars, launches, image)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, variants)

// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

namespace {
constexpr std::string_view magic = "WEFTPLAN";
constexpr std::size_t checksumBytes = 32;
} // namespace

std::string encodePlan(const Plan& plan, std::string_view key) {
  std::string payload;
  Json::to_cbor(Json::array({key, plan}), payload);
  return std::string(magic) + fingerprint(payload) + payload;
}

std::optional<Plan> decodePlan(std::string_view bytes, std::string_view key) {
  if (!bytes.starts_with(magic) || bytes.size() < magic.size() + checksumBytes)
    return std::nullopt;
  std::string_view payload = bytes.substr(magic.size() + checksumBytes);
  if (bytes.substr(magic.size(), checksumBytes) != fingerprint(payload))
    return std::nullopt;
  try {
    Json json = Json::from_cbor(payload);
    return json.at(0).get<std::string>() == key ? std::optional(json.at(1).get<Plan>()) : std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

} // namespace weft
