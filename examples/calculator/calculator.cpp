// A compiler for expressions over columns of numbers, with Weft as its back end.
//
//   calculator "cumsum(x * y) / sum(y)" x=1,2,3 y=4,5,6

#include <weft/weft.h>

#include <iostream>
#include <sstream>

namespace {

using weft::Tensor;

/// Recursive descent. Each rule adds its ops to the program that is being built, and returns their result.
class Parser {
public:
  Parser(const std::string& text, std::map<std::string, Tensor> columns) : text_(text), columns_(std::move(columns)) {}

  Tensor whole() {
    Tensor value = terms();
    if (!(text_ >> std::ws).eof())
      refuse("an operator");
    return value;
  }

private:
  Tensor terms() {
    Tensor value = factors();
    while (char op = takeOneOf("+-"))
      value = op == '+' ? value + factors() : value - factors();
    return value;
  }

  Tensor factors() {
    Tensor value = atom();
    while (char op = takeOneOf("*/"))
      value = op == '*' ? value * atom() : value / atom();
    return value;
  }

  Tensor atom() {
    if (takeOneOf("-"))
      return -atom();
    if (takeOneOf("("))
      return closed(terms());
    if (double number = 0; std::isdigit(text_.peek()) && text_ >> number)
      return number;
    std::string name;
    while (std::isalnum(text_.peek()))
      name += static_cast<char>(text_.get());
    if (takeOneOf("("))
      return call(name, closed(terms()));
    if (!columns_.contains(name))
      refuse("a number, a column or a call");
    return columns_.at(name);
  }

  Tensor call(const std::string& name, const Tensor& x) {
    if (name == "sum" || name == "mean")
      return name == "sum" ? weft::sum(x) : weft::mean(x);
    if (name == "cumsum")
      return weft::cumsum(x);
    for (const weft::ScalarOpInfo& op : weft::scalarOpTable)
      if (op.name == name)
        return weft::elementwise(op.op, {x});
    refuse("a known function, not " + name + ",");
  }

  Tensor closed(const Tensor& value) {
    if (!takeOneOf(")"))
      refuse("')'");
    return value;
  }

  char takeOneOf(std::string_view wanted) {
    return !wanted.contains(static_cast<char>((text_ >> std::ws).peek())) ? '\0' : static_cast<char>(text_.get());
  }

  [[noreturn]] void refuse(const std::string& expected) {
    text_.clear();
    throw std::runtime_error("expected " + expected + " at column " + std::to_string(1 + text_.tellg()));
  }

  std::istringstream text_;
  std::map<std::string, Tensor> columns_;
};

weft::Array readColumn(const std::string& list, weft::Device device) {
  std::vector<double> numbers;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');)
    numbers.push_back(std::stod(item));
  std::array shape{static_cast<std::int64_t>(numbers.size())};
  return weft::copyTo(weft::Buffer::dense(numbers.data(), weft::DType::F64, shape), device);
}

} // namespace

int main(int count, char** words) try {
  if (count < 2)
    throw std::runtime_error("usage: calculator EXPRESSION [NAME=1,2,3]...");
  weft::Device device = weft::defaultDevice();
  weft::Builder builder("calculator");
  builder.setLocator([] { return std::pair("expression", 1); });
  std::map<std::string, Tensor> columns;
  std::vector<weft::Array> data;
  for (std::string word : std::span(words + 2, words + count)) {
    std::string name = word.substr(0, word.find('='));
    columns.emplace(name, builder.input(name, weft::DType::F64, {weft::Size::symbol("rows")}));
    data.push_back(readColumn(word.substr(word.find('=') + 1), device));
  }
  weft::Function function(builder.finish({Parser(words[1], columns).whole()}));

  std::vector<weft::Argument> arguments(std::from_range, data);
  weft::Array result = weft::copyTo(function(arguments, {.device = device})[0], weft::Device::cpu());
  for (std::int64_t i = 0; i < result.count(); ++i)
    std::cout << result.at(i).real() << ' ';
  std::cout << "from " << weft::stats().launches << " kernel(s)\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
