#include <weft/program.h>

#include "dialects/externals.h"
#include "dialects/interpreter.h"
#include "dialects/limits.h"
#include "dialects/module.h"
#include "ir/binder.h"
#include "ir/fail.h"

namespace weft {

struct Program::Data {
  Signature signature;
  std::string text, textWithLocations;
};

Program dialect::freeze(ProgramOp program) {
  refuseTooManyOps(program);
  return Program(std::make_shared<Program::Data>(signatureOf(program), print(program), print(program, true)));
}

const Signature& Program::signature() const { return data_->signature; }
const std::string& Program::text() const { return data_->text; }
const std::string& Program::textWithLocations() const { return data_->textWithLocations; }

void Program::interpret(std::span<const Argument> arguments, std::span<const Buffer> results) const {
  Binder binder(signature());
  Slots slots = binder.bindOrFail(arguments);
  binder.checkResults(results, slots);
  for (auto [argument, parameter] : llvm::zip(arguments, signature().arguments))
    if (const auto* buffer = std::get_if<Buffer>(&argument);
        buffer && (buffer->device.isCuda() || (parameter.written && buffer->readOnly)))
      fail("the interpreter needs {} in {}host memory", parameter.name, parameter.written ? "writable " : "");
  if (llvm::any_of(results, [](const Buffer& result) { return result.device.isCuda(); }))
    fail("the interpreter needs its results in host memory");
  dialect::Context context;
  dialect::OwnedProgram program = dialect::parseProgram(context.get(), textWithLocations(), "");
  dialect::refuseExternals(*program, "in the interpreter");
  dialect::interpret(*program, binder.values(slots), arguments, results);
}

} // namespace weft
