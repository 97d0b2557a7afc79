#include <weft/c.h>

#include "ir/dlpack.h"
#include "tests/cpp/support.h"

#include <future>

using namespace weft;
using test::place;
using test::random;

namespace {

using Handle = std::unique_ptr<weft_function, decltype(&weft_function_free)>;

Handle parse(std::string_view text) {
  weft_function* function = nullptr;
  REQUIRE(weft_parse(text.data(), text.size(), "test.mlir", &function) == WEFT_OK);
  return {function, weft_function_free};
}

std::string failure(weft_status status, weft_status expected = WEFT_BAD_INPUT) {
  CHECK(status == expected);
  return weft_last_error();
}

struct Building {
  Building() { weft_builder_new("f", &b); }
  Building(const Building&) = delete;
  Building& operator=(const Building&) = delete;
  ~Building() { weft_builder_free(b); }

  weft_value* op(const char* name, const std::vector<weft_value*>& operands) const {
    return weft_op(b, name, operands.data(), operands.size());
  }
  weft_value* list(const std::vector<weft_value*>& items) const { return weft_list(b, items.data(), items.size()); }

  /// The program's text, or else the failure.
  std::string finish(weft_value* results) const {
    weft_function* function = nullptr;
    const char* text = nullptr;
    if (weft_builder_finish(b, results, &function) != WEFT_OK)
      return weft_last_error();
    Handle owner(function, weft_function_free);
    weft_program_text(function, &text);
    return text;
  }

  weft_builder* b = nullptr;
};

std::string textOf(const std::function<std::vector<Tensor>(const Tensor&, const Tensor&)>& body) {
  Builder builder("f");
  Tensor x = builder.input("x", DType::F32, {Size::symbol("n"), 8}),
         ids = builder.input("ids", DType::I32, {Size::symbol("n")});
  return builder.finish(body(x, ids)).text();
}

} // namespace

TEST_CASE("C: ops by name make the programs that C++ makes") {
  Building c;
  weft_builder* b = c.b;
  weft_value *x = weft_input(b, "x", "f32[n, 8]"), *ids = weft_input(b, "ids", "i32[n]"), *zero = weft_int(b, 0);
  weft_value* rows = weft_item(b, c.op("shape", {x}), 0);
  std::vector<weft_value*> results{
      c.op("sum", {x, zero, weft_named(b, "keepdims", weft_bool(b, 1))}),
      c.op("softmax", {x}),
      c.op("gelu", {x}),
      c.op("reshape", {x, c.op("multiply", {rows, weft_int(b, 8)})}),
      c.op("index", {x, c.list({weft_text(b, "..."), c.op("slice", {weft_int(b, 1), weft_none(b), weft_int(b, 2)}),
                                weft_none(b)})}),
      c.op("scatter", {x, ids, x, weft_text(b, "maximum")}),
      c.op("pad", {ids, c.list({c.list({zero, c.op("size", {weft_text(b, "n + 1")})})}), weft_text(b, "edge")}),
      c.op("scan_by_key", {ids, ids}),
      c.op("einsum", {weft_text(b, "ik,jk->ij"), x, x}),
      c.op("sparse.to_dense", {c.op("sparse.from_dense", {x})})};
  CHECK(c.finish(c.list(results)) == textOf([](const Tensor& m, const Tensor& k) {
          Size n = Size::symbol("n");
          auto dense = [](const sparse::Csr& a) {
            return sparse::to_dense(sparse::with_values(sparse::validated(a.pattern), a.values));
          };
          return std::vector{sum(m, 0, true),
                             softmax(m),
                             gelu(m),
                             reshape(m, {n * 8}),
                             index(m, {Ellipsis(), Slice{1, {}, 2}, NewAxis()}),
                             scatter(m, k, m, maximum),
                             pad(k, {{0, n + 1}}, Boundary::Edge),
                             scan_by_key(
                                 k, {k}, [](const State& p, const State& q) { return State{p[0] + q[0]}; }, equal)[0],
                             einsum("ik,jk->ij", m, m),
                             dense(sparse::from_dense(m))};
        }));
  CHECK_THAT(weft_ops(), WEFT_CONTAINS("\nsoftmax(x, axis=-1, offsets=none)\n"));
}

TEST_CASE("C: a size may have the name of a tensor") {
  Building c;
  weft_input(c.b, "k", "f32[n, d]");
  CHECK_THAT(c.finish(c.op("exp", {weft_input(c.b, "v", "f32[n, k]")})), WEFT_CONTAINS("map [n, k]"));
}

TEST_CASE("C: a builder keeps its first failure") {
  auto failed = [](const std::function<weft_value*(Building&, weft_value*)>& body) {
    Building c;
    weft_builder_locate(c.b, "query.sql", 7);
    weft_value* result = body(c, weft_input(c.b, "x", "f32[n]"));
    CHECK((result == nullptr && weft_builder_status(c.b) == WEFT_BAD_INPUT));
    return c.finish(c.op("exp", {result}));
  };
  CHECK_THAT(failed([](auto& c, auto* x) { return c.op("frob", {x}); }), WEFT_CONTAINS("no op named 'frob'"));
  CHECK(failed([](auto& c, auto* x) { return c.op("add", {x}); }) == "add(x, y) needs y");
  CHECK(failed([](auto& c, auto* x) { return c.op("exp", {x, x}); }) == "exp(x) has no place for operand 2");
  CHECK(failed([](auto& c, auto* x) { return c.op("astype", {x, x}); }) == "astype: dtype: expected a dtype");
  CHECK_THAT(failed([](auto& c, auto* x) { return c.op("sum", {x, weft_int(c.b, 3)}); }),
             WEFT_CONTAINS("(query.sql:7)"));
  CHECK_THAT(failed([](auto& c, auto*) { return weft_input(c.b, "y", "f32[n"); }), WEFT_CONTAINS("is not a type"));
  weft_combine broken = [](weft_builder* b, weft_value* earlier, weft_value*, void*) {
    return weft_item(b, earlier, 5);
  };
  CHECK_THAT(failed([&](auto& c, auto* x) { return c.op("scan", {x, weft_combiner(c.b, broken, nullptr)}); }),
             WEFT_CONTAINS("no item 5"));
  Building other;
  weft_value* foreign = weft_input(other.b, "z", "f32[n]");
  CHECK_THAT(failed([&](auto& c, auto* x) { return c.op("add", {x, foreign}); }), WEFT_CONTAINS("another trace"));
}

TEST_CASE("C: builders interleave and change threads", "[threads]") {
  Building first, second;
  weft_value *x = weft_input(first.b, "x", "f32[4]"), *y = weft_input(second.b, "x", "f32[4]");
  x = std::async(std::launch::async, [&] { return first.op("exp", {x}); }).get();
  y = second.op("exp", {y});
  CHECK_FALSE(Builder::isActive());
  std::string text = first.finish(x);
  CHECK((text == second.finish(y) && text.starts_with("weft.program")));
  CHECK(first.finish(x) == "the builder has finished");
}

TEST_CASE("C: offsets, negative strides, the allocator and trimming", "[device]") {
  Array all = place(random(DType::F32, {600, 600}));
  Buffer flipped = all;
  flipped.data = all.address(all.count() - 1);
  flipped.strides = {-600, -1};
  std::array<Argument, 2> arguments{flipped, 1.5};
  Function reference = jit([](const Tensor& x, const Tensor& least) {
                         return select(x, x > minimum(least, max(x)));
                       }).specialise(arguments);
  Handle function = parse(reference.program().text());

  std::int8_t least = 1;
  std::array tensors{toDlpack(flipped), weft_tensor{&least, {WEFT_CPU, 0}, 0, {WEFT_INT, 8, 1}, nullptr, nullptr, 0}};
  tensors[0].data = all.data;
  tensors[0].byte_offset = all.bytes() - 4;
  std::array<weft_tensor, 2> results{};
  std::array<std::int64_t, 2 * WEFT_MAX_RANK> shapes{};
  weft_call call{tensors.data(), 2, results.data(), weft_result_count(function.get())};
  REQUIRE(weft_describe_results(function.get(), &call, shapes.data(), nullptr) == WEFT_OK);
  CHECK((results[0].shape[0] == 360'000 && results[1].ndim == 0));
  std::vector<Array> memory;
  for (weft_tensor& result : results)
    result.data =
        memory.emplace_back(allocate(fromDlpack(result.dtype), fromDlpack(result).shape(), test::device())).data;

  struct Pool {
    std::map<void*, Array> live;
    std::int64_t asked = 0;
    bool isFull = true;
  } pool;
  weft_options options{};
  options.size = sizeof options;
  options.allocator = {
      [](void* user, std::size_t bytes, weft_device device, void*) -> void* {
        auto& own = *static_cast<Pool*>(user);
        own.asked = static_cast<std::int64_t>(bytes);
        Array array = allocate(DType::U8, {&own.asked, 1}, fromDlpack(device));
        return own.isFull ? nullptr : own.live.emplace(array.data, array).first->first;
      },
      [](void* user, void* data, std::size_t, weft_device, void*) { static_cast<Pool*>(user)->live.erase(data); },
      &pool};
  std::int64_t bytes = 0;
  REQUIRE(weft_compile(function.get(), &call, &options, &bytes) == WEFT_OK);
  CHECK_THAT(failure(weft_run(function.get(), &call, &options), WEFT_DEVICE_ERROR),
             WEFT_CONTAINS("the allocator has no memory"));
  pool.isFull = false;
  REQUIRE(weft_run(function.get(), &call, &options) == WEFT_OK);
  CHECK((pool.asked == bytes && pool.live.empty()));
  REQUIRE(weft_trim(function.get(), &call, &options) == WEFT_OK);

  std::vector<double> expected = test::values(all);
  std::erase_if(expected, [](double value) { return value <= 1; });
  std::ranges::reverse(expected);
  CHECK((test::values(fromDlpack(results[0])) == expected));
}

TEST_CASE("C: bad calls give a status and a message") {
  weft_function* none = nullptr;
  CHECK_THAT(failure(weft_parse("weft.program @f(", 16, "a.mlir", &none)), WEFT_CONTAINS("a.mlir:1:"));
  CHECK_THAT(failure(weft_load("/no/such.mlir", &none)), WEFT_CONTAINS("cannot read"));
  CHECK_THAT(failure(weft_plan_decode("hello", 5, &none)), WEFT_CONTAINS("not a plan"));
  CHECK((failure(weft_run(nullptr, nullptr, nullptr)) == "`function` is null" && none == nullptr));

  Handle function =
      parse("weft.program @f(%x: f32[n], %k: i64) { %y = view %x : f32[n] -> [] () -> (k)  return %y : f32[] }");
  weft_parameter parameter{};
  CHECK((weft_argument(function.get(), 1, &parameter) == WEFT_OK && parameter.is_scalar &&
         parameter.name == std::string("k")));
  CHECK_THAT(failure(weft_result(function.get(), 1, &parameter)), WEFT_CONTAINS("only 1"));
  CHECK_THAT(failure(weft_plan_save(function.get(), "x")), WEFT_CONTAINS("is not a plan"));
  Array x = random(DType::F32, {3}), k = random(DType::I64, {}), y = random(DType::F32, {});
  auto run = [&](const std::function<void(weft_tensor*, weft_options&)>& spoil) {
    Scalar(2).store(k.data);
    std::array tensors{toDlpack(x), toDlpack(k), toDlpack(y)};
    weft_options options{};
    options.size = sizeof options;
    spoil(tensors.data(), options);
    weft_call call{tensors.data(), 2, &tensors[2], 1};
    return weft_run(function.get(), &call, &options);
  };
  CHECK_THAT(failure(run([](auto* t, auto&) { t[0].dtype.lanes = 4; })), WEFT_CONTAINS("4 lanes"));
  CHECK_THAT(failure(run([](auto* t, auto&) { t[0].ndim = -1; })), WEFT_CONTAINS("-1 axes"));
  CHECK_THAT(failure(run([](auto* t, auto&) { t[0].data = nullptr; })), WEFT_CONTAINS("x has no data"));
  CHECK_THAT(failure(run([](auto* t, auto&) { t[0].device.device_type = 7; })), WEFT_CONTAINS("device type 7"));
  CHECK_THAT(failure(run([](auto* t, auto&) { t[1] = t[0]; })), WEFT_CONTAINS("k is a scalar"));
  CHECK_THAT(failure(run([](auto* t, auto&) { Scalar(3).store(t[1].data); })), WEFT_CONTAINS("out of range"));
  CHECK_THAT(failure(run([](auto*, auto& options) { options.size = 0; })), WEFT_CONTAINS("sizeof(weft_options)"));
  CHECK((run([](auto*, auto&) {}) == WEFT_OK && y.at(0) == x.at(2)));
}
