// The C API's builder.

#include <weft/c.h>

#include "api/c/ops.h"
#include "dialects/module.h"
#include "runtime/c_api.h"

#include <deque>

using namespace weft;
using namespace weft::c;

// NOLINTBEGIN(readability-identifier-naming)

struct weft_value : Value {};

struct weft_builder {
  explicit weft_builder(const char* name) : builder(name) {
    builder.setLocator([this] { return place; });
    builder.pause();
  }

  /// Runs an action with the builder open on this thread, unless it has failed. Keeps the first failure.
  template <class Action> weft_status attempt(Action action) noexcept {
    if (status == WEFT_OK) {
      if (depth++ == 0)
        builder.resume();
      weft_status outcome = guarded([&] {
        if (isFinished)
          fail("the builder has finished");
        action();
      });
      if (--depth == 0)
        builder.pause();
      if (status == WEFT_OK && outcome != WEFT_OK) {
        status = outcome;
        guarded([&] { message = weft_last_error(); });
      }
    }
    return report();
  }

  weft_status report() const noexcept {
    return status == WEFT_OK ? status : guarded([&] { throw Error(static_cast<Error::Kind>(status), message); });
  }

  weft_value* keep(Value value) { return &values.emplace_back(std::move(value)); }

  Builder builder;
  std::deque<weft_value> values;
  std::pair<std::string, unsigned> place;
  /// Calls nest, through combiners.
  int depth = 0;
  bool isFinished = false;
  weft_status status = WEFT_OK;
  std::string message;
};

namespace {

template <class Action> weft_status attempt(weft_builder* builder, Action action) {
  return builder ? builder->attempt(action) : guarded([&] { needed(builder, "builder"); });
}

template <class Make> weft_value* make(weft_builder* builder, Make make) {
  weft_value* made = nullptr;
  return attempt(builder, [&] { made = builder->keep(make()); }) == WEFT_OK ? made : nullptr;
}

Value::List listOf(weft_value* const* items, std::size_t count) {
  Value::List list;
  for (const weft_value* item : listed(items, count, "the list"))
    list.push_back(*needed(item, "a value"));
  return list;
}

} // namespace

weft_status weft_builder_new(const char* name, weft_builder** builder) {
  return guarded([&] {
    needed(builder, "builder");
    *builder = new weft_builder(needed(name, "name"));
  });
}

void weft_builder_free(weft_builder* builder) { delete builder; }

weft_status weft_builder_status(const weft_builder* builder) {
  return builder ? builder->report() : guarded([&] { needed(builder, "builder"); });
}

void weft_builder_locate(weft_builder* builder, const char* file, unsigned line) {
  attempt(builder, [&] { builder->place = {file ? file : "", line}; });
}

weft_status weft_builder_finish(weft_builder* builder, weft_value* results, weft_function** function) {
  return attempt(builder, [&] {
    needed(function, "function");
    if (builder->depth > 1)
      fail("a combiner cannot finish its builder");
    builder->isFinished = true;
    *function = new weft_function(Function(builder->builder.finish(from(*needed(results, "results"), Tag<State>()))));
  });
}

weft_value* weft_input(weft_builder* builder, const char* name, const char* type) {
  return make(builder, [&] {
    Parameter input = dialect::parseParameter(needed(type, "type"));
    needed(name, "name");
    return Value{input.isScalar ? builder->builder.scalar(name, input.dtype)
                                : builder->builder.input(name, input.dtype, input.shape)};
  });
}

weft_value* weft_bool(weft_builder* builder, int value) {
  return make(builder, [&] { return Value{Tensor(value != 0)}; });
}
weft_value* weft_int(weft_builder* builder, int64_t value) {
  return make(builder, [&] { return Value{Tensor(value)}; });
}
weft_value* weft_float(weft_builder* builder, double value) {
  return make(builder, [&] { return Value{Tensor(value)}; });
}
weft_value* weft_none(weft_builder* builder) {
  return make(builder, [] { return Value(); });
}

weft_value* weft_text(weft_builder* builder, const char* text) {
  return make(builder, [&] { return Value{std::string(needed(text, "text"))}; });
}

weft_value* weft_list(weft_builder* builder, weft_value* const* items, size_t count) {
  return make(builder, [&] { return Value{listOf(items, count)}; });
}

weft_value* weft_item(weft_builder* builder, weft_value* list, size_t index) {
  return make(builder, [&] {
    if (index >= needed(list, "list")->items().size())
      fail("there is no item {} in a list of {}", index, list->items().size());
    return list->items()[index];
  });
}

weft_value* weft_named(weft_builder* builder, const char* name, weft_value* value) {
  return make(builder, [&] { return Value{needed(value, "value")->held, needed(name, "name")}; });
}

weft_value* weft_combiner(weft_builder* builder, weft_combine combine, void* user) {
  return make(builder, [&] {
    needed(combine, "combine");
    return Value{Value::Callback([=](const Value& earlier, const Value& later) -> Value {
      return *needed(combine(builder, builder->keep(earlier), builder->keep(later), user), "the combiner's result");
    })};
  });
}

weft_value* weft_op(weft_builder* builder, const char* name, weft_value* const* operands, size_t count) {
  return make(builder, [&] { return applyOp(needed(name, "name"), listOf(operands, count)); });
}

const char* weft_ops() {
  const char* text = "";
  guarded([&] { text = describeOps().c_str(); });
  return text;
}

// NOLINTEND(readability-identifier-naming)
