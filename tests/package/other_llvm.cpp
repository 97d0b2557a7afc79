// A host that compiles with the system's default LLVM before and after Weft compiles with its own.

#include <weft/weft.h>

#include <llvm-c/Core.h>
#include <llvm-c/ExecutionEngine.h>

#include <iostream>

namespace {

int compileAndRun(int answer) {
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext("host", context);
  LLVMTypeRef word = LLVMInt32TypeInContext(context);
  LLVMValueRef function = LLVMAddFunction(module, "answer", LLVMFunctionType(word, nullptr, 0, 0));
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
  LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, function, ""));
  LLVMBuildRet(builder, LLVMConstInt(word, answer, 0));
  LLVMExecutionEngineRef engine = nullptr;
  char* problem = nullptr;
  if (LLVMCreateMCJITCompilerForModule(&engine, module, nullptr, 0, &problem))
    throw std::runtime_error(problem);
  return reinterpret_cast<int (*)()>(LLVMGetFunctionAddress(engine, "answer"))(); // NOLINT(performance-no-int-to-ptr)
}

} // namespace

int main() { // NOLINT(bugprone-exception-escape)
  LLVMLinkInMCJIT();
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  double x = compileAndRun(20);
  auto twice = weft::jit([](const weft::Tensor& value) { return value * 2; });
  double doubled = twice(weft::Buffer::dense(&x, weft::DType::F64, {}))[0].at(0).real();
  std::cout << compileAndRun(static_cast<int>(doubled) + 2) << '\n';
}
