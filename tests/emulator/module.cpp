#include "tests/emulator/module.h"

#include "tests/emulator/intrinsics.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

namespace weft::emulator {
namespace {

namespace orc = llvm::orc;

constexpr unsigned globalSpace = 1, sharedSpace = 3, clusterSpace = 7;

template <class T> T expect(llvm::Expected<T> result) {
  if (!result)
    throw std::runtime_error(llvm::toString(result.takeError()));
  return std::move(*result);
}

orc::LLJIT& jit() {
  static orc::LLJIT* const instance = [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    auto machine = expect(orc::JITTargetMachineBuilder::detectHost());
    // The host's own bf16 conversion flushes subnormals; the GPU's does not.
    machine.addFeatures({"-avx512bf16", "-avxneconvert"}).setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
    machine.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
    return expect(orc::LLJITBuilder().setJITTargetMachineBuilder(machine).create()).release();
  }();
  return *instance;
}

class Rewriter {
public:
  explicit Rewriter(llvm::Module& module) : module_(module), builder_(module.getContext()) {}

  /// Gives each shared variable an offset in the block's memory, and returns the size. Dynamic memory comes last.
  std::size_t placeShared() {
    std::size_t bytes = 0;
    for (bool dynamic : {false, true})
      for (llvm::GlobalVariable& variable : llvm::make_early_inc_range(module_.globals())) {
        if (variable.getAddressSpace() != sharedSpace || variable.isDeclaration() != dynamic)
          continue;
        bytes = llvm::alignTo(bytes, variable.getAlign().valueOrOne());
        llvm::convertUsersOfConstantsToInstructions({&variable});
        for (llvm::Use& use : llvm::make_early_inc_range(variable.uses())) {
          builder_.SetInsertPoint(llvm::cast<llvm::Instruction>(use.getUser())->getFunction()->front().begin());
          use.set(builder_.CreateConstGEP1_64(builder_.getInt8Ty(), call(sharedHook, variable.getType(), {}), bytes));
        }
        bytes += llvm::alignTo(module_.getDataLayout().getTypeAllocSize(variable.getValueType()), 16);
        variable.eraseFromParent();
      }
    return bytes;
  }

  /// Checks every access, and turns GPU intrinsics into host calls. Returns whether a thread can wait.
  bool rewrite(llvm::Function& function) {
    waits_ = false;
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
      builder_.SetInsertPoint(&instruction);
      if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
        if (!load->isSimple())
          call(pauseHook, builder_.getVoidTy(), {});
        guard(load->getOperandUse(0), load->getType(), load->getAlign());
      } else if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
        guard(store->getOperandUse(1), store->getValueOperand()->getType(), store->getAlign());
      } else if (auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
        call(pauseHook, builder_.getVoidTy(), {});
        guard(atomic->getOperandUse(0), atomic->getType(), atomic->getAlign());
      } else if (auto* exchange = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
        call(pauseHook, builder_.getVoidTy(), {});
        guard(exchange->getOperandUse(0), exchange->getNewValOperand()->getType(), exchange->getAlign());
      } else if (auto* cast = llvm::dyn_cast<llvm::AddrSpaceCastInst>(&instruction)) {
        cast->replaceAllUsesWith(builder_.CreateIntToPtr(
            builder_.CreatePtrToInt(cast->getOperand(0), builder_.getInt64Ty()), cast->getType()));
        cast->eraseFromParent();
      } else if (auto* old = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
        redirect(*old);
      }
    }
    return waits_;
  }

  /// Adds `name.entry`, which takes the parameters as the driver does.
  void addEntry(llvm::Function& kernel) {
    kernel.setCallingConv(llvm::CallingConv::C);
    auto* type = llvm::FunctionType::get(builder_.getVoidTy(), {builder_.getPtrTy()}, false);
    auto* entry = llvm::Function::Create(type, llvm::Function::ExternalLinkage, kernel.getName() + ".entry", module_);
    builder_.SetInsertPoint(llvm::BasicBlock::Create(module_.getContext(), "", entry));
    std::vector<llvm::Value*> values;
    for (llvm::Argument& parameter : kernel.args()) {
      llvm::Value* slot = builder_.CreateConstGEP1_64(builder_.getPtrTy(), entry->getArg(0), parameter.getArgNo());
      llvm::Value* address = builder_.CreateLoad(builder_.getPtrTy(), slot);
      values.push_back(parameter.hasByValAttr() ? address : builder_.CreateLoad(parameter.getType(), address));
      parameter.removeAttr(llvm::Attribute::ByVal);
    }
    builder_.CreateCall(&kernel, values);
    builder_.CreateRetVoid();
  }

private:
  llvm::Value* call(std::string_view name, llvm::Type* result, llvm::ArrayRef<llvm::Value*> operands) {
    Intrinsic intrinsic = findIntrinsic(name);
    if (!intrinsic.address)
      throw std::runtime_error("the emulator does not model " + std::string(name));
    waits_ |= intrinsic.waits;
    auto* type = llvm::FunctionType::get(
        result, llvm::map_to_vector(operands, [](llvm::Value* v) { return v->getType(); }), false);
    llvm::Value* address = builder_.CreateIntToPtr(
        builder_.getInt64(reinterpret_cast<std::uintptr_t>(intrinsic.address)), builder_.getPtrTy());
    llvm::CallInst* made = builder_.CreateCall(type, address, operands);
    for (auto [index, operand] : llvm::enumerate(operands))
      if (operand->getType()->isIntegerTy(1))
        made->addParamAttr(index, llvm::Attribute::ZExt);
    return made;
  }

  void guard(llvm::Use& pointer, llvm::Type* type, llvm::Align alignment) {
    // On the host it might happen to be a valid one.
    if (llvm::isa<llvm::UndefValue>(pointer.get()))
      throw std::runtime_error("a kernel uses an undefined address");
    unsigned space = pointer->getType()->getPointerAddressSpace();
    if (space == globalSpace || space == sharedSpace || space == clusterSpace)
      pointer.set(call(checkHook, pointer->getType(),
                       {pointer.get(), builder_.getInt64(module_.getDataLayout().getTypeStoreSize(type)),
                        builder_.getInt64(alignment.value())}));
  }

  void redirect(llvm::CallInst& old) {
    // Inline assembly is modelled by the name in its first line.
    auto* code = llvm::dyn_cast<llvm::InlineAsm>(old.getCalledOperand());
    llvm::StringRef name = code ? code->getAsmString().split('\n').first : old.getCalledOperand()->getName();
    if (code ? name.empty() : !name.starts_with("llvm.nvvm.") && !name.starts_with("__nv_"))
      return;
    auto operands = llvm::to_vector_of<llvm::Value*>(old.args());
    old.replaceAllUsesWith(old.getType()->isStructTy() ? callWithLists(name, old.getType(), operands)
                                                       : call(name, old.getType(), operands));
    old.eraseFromParent();
  }

  /// Calls a `ListIntrinsic`. Its name ends at a colon, and the rest of the line is handed to it.
  llvm::Value* callWithLists(llvm::StringRef line, llvm::Type* result, llvm::ArrayRef<llvm::Value*> operands) {
    llvm::BasicBlock& entry = builder_.GetInsertBlock()->getParent()->front();
    llvm::IRBuilder<> top(&entry, entry.begin());
    llvm::Type* word = builder_.getInt64Ty();
    llvm::Value *inputs = top.CreateAlloca(word, top.getInt32(operands.size())), *outputs = top.CreateAlloca(result);
    for (auto [k, operand] : llvm::enumerate(operands))
      builder_.CreateStore(operand, builder_.CreateConstGEP1_64(word, inputs, k));
    auto [name, details] = line.split(':');
    call(name, builder_.getVoidTy(), {builder_.CreateGlobalString(details), inputs, outputs});
    return builder_.CreateLoad(result, outputs);
  }

  llvm::Module& module_;
  llvm::IRBuilder<> builder_;
  bool waits_ = false;
};

} // namespace

Module::Module(std::string_view llvmText) {
  auto context = std::make_unique<llvm::LLVMContext>();
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(llvmText, error, *context);
  if (!module)
    throw std::runtime_error("the LLVM module does not parse: " + error.getMessage().str());
  module->setTargetTriple(jit().getTargetTriple());
  module->setDataLayout(jit().getDataLayout());

  Rewriter rewriter(*module);
  std::size_t sharedBytes = rewriter.placeShared();
  for (llvm::Function* function : llvm::to_vector(llvm::make_pointer_range(*module)))
    if (function->getCallingConv() == llvm::CallingConv::PTX_Kernel) {
      unsigned cluster = 1;
      function->getFnAttribute("nvvm.cluster_dim").getValueAsString().split(',').first.getAsInteger(10, cluster);
      kernels[function->getName().str()] = {nullptr, sharedBytes, rewriter.rewrite(*function), cluster};
      rewriter.addEntry(*function);
    }

  static int modules = 0;
  auto made = jit().createJITDylib(std::to_string(++modules));
  orc::JITDylib& library = llvm::cantFail(std::move(made));
  code = {&library, [](void* held) {
            llvm::cantFail(jit().getExecutionSession().removeJITDylib(*static_cast<orc::JITDylib*>(held)));
          }};
  orc::ExecutorSymbolDef helper(orc::ExecutorAddr::fromPtr(findIntrinsic("__truncsfbf2").address),
                                llvm::JITSymbolFlags::Exported);
  llvm::cantFail(library.define(orc::absoluteSymbols({{jit().mangleAndIntern("__truncsfbf2"), helper}})));
  llvm::cantFail(jit().addIRModule(library, {std::move(module), std::move(context)}));
  for (auto& [name, kernel] : kernels)
    kernel.entry = expect(jit().lookup(library, name + ".entry")).toPtr<void(void**)>();
}

} // namespace weft::emulator
