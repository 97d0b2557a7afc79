#include "runtime/call.h"

#include "ir/fail.h"
#include "runtime/overlap.h"

#include <algorithm>

namespace weft::runtime {
namespace {

using boost::container::small_vector;

const Parameter& parameterOf(const Signature& signature, std::size_t buffer) {
  return buffer < signature.arguments.size() ? signature.arguments[buffer]
                                             : signature.results[buffer - signature.arguments.size()];
}

} // namespace

std::vector<std::string> Call::symbolsOf(const Binder& binder) {
  const Signature& signature = binder.signature();
  std::vector<std::string> symbols = binder.symbols();
  for (std::size_t buffer = 0; buffer < signature.arguments.size() + signature.results.size(); ++buffer)
    for (std::size_t axis = 0; axis < parameterOf(signature, buffer).shape.size(); ++axis)
      symbols.push_back(Layout::strideSymbol(buffer, axis));
  return symbols;
}

Call::Call(const Binder& binder, std::span<const Argument> arguments, std::optional<std::span<const Buffer>> results,
           Device otherwise)
    : arguments_(arguments), values_(binder.bindOrFail(arguments)), device_(otherwise) {
  const Signature& signature = binder.signature();
  for (const Argument& argument : arguments)
    buffers_.push_back(std::get_if<Buffer>(&argument));
  if (results) {
    binder.checkResults(*results, values_);
    for (const Buffer& result : *results)
      buffers_.push_back(&result);
  }
  values_.resize(binder.symbols().size());

  const Parameter* first = nullptr;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer* buffer = buffers_[i];
    layouts_.push_back(buffer ? Layout::of(*buffer) : Layout());
    if (!buffer)
      continue;
    const Parameter& parameter = parameterOf(signature, i);
    if (!first)
      std::tie(first, device_) = std::pair(&parameter, buffer->device);
    if (buffer->device != device_)
      fail("{}: {} is on {} but {} is on {}", signature.name, first->name, device_, parameter.name, buffer->device);
    if (device_.isCuda() && reinterpret_cast<std::uintptr_t>(buffer->data) & (bytesOf(buffer->dtype) - 1))
      fail("{}: {} does not start on a multiple of its element size", signature.name, parameter.name);
    if (results && !buffer->data && buffer->count() > 0)
      fail("{}: {} has no data", signature.name, parameter.name);
    values_.insert(values_.end(), buffer->strides.begin(), buffer->strides.begin() + buffer->rank);
  }
  if (results)
    checkWrites(signature);
  else
    for (const Parameter& result : signature.results) {
      layouts_.push_back(Layout::dense(result.shape.size(), device_.isCuda()));
      values_.resize(values_.size() + result.shape.size());
    }
}

SymbolValues Call::example(const Binder& binder) const {
  SymbolValues named;
  for (const std::string& symbol : symbolsOf(binder))
    named.emplace(symbol, values_[named.size()]);
  return named;
}

bool Call::suits(const Variant& variant) const {
  if (!variant.isGeneral)
    return std::ranges::equal(layouts(), variant.layouts);
  for (std::size_t i = 0; i < buffers_.size(); ++i)
    if (buffers_[i] && layouts_[i] != Layout::dense(buffers_[i]->rank, device_.isCuda()))
      return true;
  return false;
}

void Call::checkWrites(const Signature& signature) const {
  struct Span {
    Extent extent;
    std::size_t buffer;
    bool written;
  };
  small_vector<Span, 16> spans;
  auto name = [&](const Span& span) { return parameterOf(signature, span.buffer).name; };
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (!buffers_[i])
      continue;
    const Span& span = spans.emplace_back(
        Span{extentOf(*buffers_[i]), i, i >= signature.arguments.size() || signature.arguments[i].written});
    if (span.written && buffers_[i]->readOnly)
      fail("{}: writes to {}, which is read-only", signature.name, name(span));
    if (span.written && mayOverlapItself(*buffers_[i]))
      fail("{}: writes to {}, whose elements overlap in memory (strides [{}])", signature.name, name(span),
           fmt::join(std::span(buffers_[i]->strides).first(buffers_[i]->rank), ", "));
  }
  std::ranges::sort(spans, {}, [](const Span& span) { return span.extent.begin; });
  for (auto a = spans.begin(); a != spans.end(); ++a)
    for (auto b = a + 1; b != spans.end() && b->extent.begin < a->extent.begin + a->extent.bytes; ++b)
      if ((a->written || b->written) && mayOverlap(*buffers_[a->buffer], *buffers_[b->buffer]))
        fail("{}: writes to {}, which overlaps {} in memory; pass the array once and slice it inside the program, or "
             "pass a copy",
             signature.name, name(a->written ? *a : *b), name(a->written ? *b : *a));
}

} // namespace weft::runtime
