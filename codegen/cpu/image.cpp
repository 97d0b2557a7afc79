#include "codegen/cpu/image.h"

#include "ir/fail.h"

#include <llvm/Object/ELFObjectFile.h>

namespace weft::codegen::cpu {
namespace {

using llvm::cantFail;
using llvm::object::ELFRelocationRef;
using llvm::object::ELFSectionRef;
using llvm::object::SectionRef;
using llvm::object::SymbolRef;

constexpr std::size_t stubBytes = 8, slotBytes = 8;

void write32(std::string& bytes, std::uint64_t at, std::uint64_t value) {
  llvm::support::endian::write32le(&bytes[at], static_cast<std::uint32_t>(value));
}

} // namespace

Image linkImage(std::string_view object) {
  auto file = cantFail(llvm::object::ObjectFile::createELFObjectFile({object, "kernels"}));
  Image image;
  std::map<SectionRef, std::uint64_t> starts;
  for (ELFSectionRef section : file->sections())
    if ((section.getFlags() & llvm::ELF::SHF_ALLOC) && section.getType() == llvm::ELF::SHT_PROGBITS) {
      image.bytes.resize(starts[section] = llvm::alignTo(image.bytes.size(), section.getAlignment()));
      image.bytes += cantFail(section.getContents());
    }

  // Each import gets a stub, `jmp *slot(%rip)`, and after all the stubs a slot that the loader fills.
  std::uint64_t stubs = llvm::alignTo(image.bytes.size(), stubBytes);
  std::map<SymbolRef, std::uint64_t> addresses;
  for (const SymbolRef& symbol : file->symbols()) {
    std::string name = cantFail(symbol.getName()).str();
    if (cantFail(symbol.getFlags()) & SymbolRef::SF_Undefined) {
      addresses[symbol] = stubs + stubBytes * image.imports.size();
      image.imports.push_back(name);
    } else if (auto section = cantFail(symbol.getSection());
               section != file->section_end() && starts.contains(*section)) {
      addresses[symbol] = starts[*section] + cantFail(symbol.getValue());
      if (cantFail(symbol.getType()) == SymbolRef::ST_Function)
        image.entries[name] = addresses[symbol];
    }
  }
  std::size_t count = image.imports.size();
  image.bytes.resize(stubs + count * (stubBytes + slotBytes));
  for (std::uint64_t stub = stubs; stub < stubs + count * stubBytes; stub += stubBytes) {
    image.bytes.replace(stub, 2, "\xff\x25");
    write32(image.bytes, stub + 2, count * stubBytes - 6);
  }

  for (const SectionRef& relocations : file->sections()) {
    auto section = cantFail(relocations.getRelocatedSection());
    if (section == file->section_end() || !starts.contains(*section))
      continue;
    for (ELFRelocationRef relocation : relocations.relocations()) {
      if (relocation.getType() != llvm::ELF::R_X86_64_PC32 && relocation.getType() != llvm::ELF::R_X86_64_PLT32)
        bug("a CPU kernel has a relocation of type {}", relocation.getType());
      std::uint64_t at = starts[*section] + relocation.getOffset();
      write32(image.bytes, at, addresses.at(*relocation.getSymbol()) + cantFail(relocation.getAddend()) - at);
    }
  }
  return image;
}

} // namespace weft::codegen::cpu
