// The weft dialect, less its scalar arithmetic, which scalar_ops.cpp makes from the op table.
// docs/language.md describes the syntax.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"

def WeftDialect : Dialect {
  let name = "weft";
  let cppNamespace = "::weft::dialect";
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    /// The row of the op table that an operation was made from, if any.
    std::optional<::weft::ScalarOp> scalarOpOf(::mlir::OperationName name) const;
    ::mlir::OperationName nameOf(::weft::ScalarOp op) const { return scalarNames_[static_cast<size_t>(op)]; }
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser& parser, ::mlir::Type type) const override;
    void printAttribute(::mlir::Attribute attribute, ::mlir::DialectAsmPrinter& printer) const override;

  private:
    void addScalarOps();
    std::vector<::mlir::OperationName> scalarNames_;
    ::llvm::DenseMap<::mlir::OperationName, ::weft::ScalarOp> scalarOps_;
  }];
}

def TensorType : TypeDef<WeftDialect, "Tensor"> {
  let summary = "a tensor whose dimensions are expressions over size symbols";
  let mnemonic = "tensor";
  let parameters = (ins "::weft::DType":$dtype, TypeParameter<"::weft::Shape", "", "const ::weft::Shape&">:$shape);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    size_t getRank() const { return getShape().size(); }
  }];
}

// Carries one of Weft's plain values. It has no text of its own: the op that holds it prints it.
class ValueAttr<string name, string type> : AttrDef<WeftDialect, name> {
  let attrName = "weft." # !tolower(name);
  let parameters = (ins AttrParameter<type, "", "const " # type # "&">:$value);
}
def ScalarAttr : ValueAttr<"Scalar", "::weft::Scalar">;
def SizeAttr : ValueAttr<"Size", "::weft::Size">;
def IndexMapAttr : ValueAttr<"IndexMap", "::weft::IndexMap">;
def HeaderAttr : ValueAttr<"Header", "::weft::dialect::Header">;
def FoldAttr : ValueAttr<"Fold", "::weft::dialect::Fold">;
def PlacesAttr : ValueAttr<"Places", "::weft::dialect::Places">;

def ScalarType : Type<CPred<"::weft::dialect::scalarDType($_self).has_value()">, "a scalar">;

class WeftOp<string mnemonic, list<Trait> traits = []> : Op<WeftDialect, mnemonic, traits> {
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

class WeftRegionOp<string mnemonic, list<Trait> traits = []> : WeftOp<mnemonic, traits # [OpAsmOpInterface]> {
  let regions = (region SizedRegion<1>:$region);
  code common = [{
    static ::llvm::StringRef getDefaultDialect() { return "weft"; }
    ::mlir::Block& body() { return getRegion().front(); }
    /// The operands of the terminator.
    ::mlir::OperandRange yielded() { return body().back().getOperands(); }
  }];
  let extraClassDeclaration = common;
}

def ProgramOp : WeftRegionOp<"program", [IsolatedFromAbove]> {
  let summary = "a function from tensors and scalars to tensors";
  let arguments = (ins HeaderAttr:$header);
  let hasRegionVerifier = 1;
  let extraClassDeclaration = common # [{
    void getAsmBlockArgumentNames(::mlir::Region& region, ::mlir::OpAsmSetValueNameFn setName);
  }];
}

def ReturnOp : WeftOp<"return", [Terminator, HasParent<"ProgramOp">]> {
  let summary = "the program's results, each with a name";
  let arguments = (ins Variadic<TensorType>:$values, StrArrayAttr:$names);
}

def AssignOp : WeftOp<"assign", [HasParent<"ProgramOp">]> {
  let summary = "declares that an argument holds a value once the program has ended";
  let arguments = (ins TensorType:$target, TensorType:$value);
}

def ConstantOp : WeftOp<"constant"> {
  let arguments = (ins ScalarAttr:$value);
  let results = (outs ScalarType:$result);
  let hasVerifier = 0;
}

def SizeOp : WeftOp<"size"> {
  let summary = "the value of a size expression";
  let arguments = (ins SizeAttr:$value);
  let results = (outs I64:$result);
  let hasVerifier = 0;
}

def CudaOp : WeftOp<"cuda"> {
  let summary = "calls a scalar function in the user's CUDA C++";
  let arguments = (ins Variadic<ScalarType>:$inputs, StrAttr:$function, StrAttr:$source);
  let results = (outs Variadic<ScalarType>:$results);
}

def MapOp : WeftRegionOp<"map"> {
  let summary = "runs a scalar body at every position of equally shaped tensors";
  let arguments = (ins Variadic<TensorType>:$inputs);
  let results = (outs Variadic<TensorType>:$results);
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

// The body is an associative combiner. It takes an earlier and a later scalar for each input, and yields one.
class WeftFoldOp<string mnemonic> : WeftRegionOp<mnemonic> {
  let arguments = (ins Variadic<TensorType>:$tensors, FoldAttr:$fold);
  let results = (outs Variadic<TensorType>:$results);
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

// With offsets, those are the last tensor.
def ReduceOp : WeftFoldOp<"reduce"> {
  let summary = "combines the elements along some axes, or in each segment of one, in row-major order";
}

def ScanOp : WeftFoldOp<"scan"> {
  let summary = "combines each element with all before it along an axis";
}

def ContractOp : WeftOp<"contract"> {
  let summary = "the matrix product of the last two axes, at each position along the others";
  let arguments = (ins TensorType:$lhs, TensorType:$rhs, UnitAttr:$tf32);
  let results = (outs TensorType:$result);
  let extraClassDeclaration = [{
    /// Whether operands of one dtype can give a result of the other.
    static bool canGive(::weft::DType operands, ::weft::DType result);
    /// Takes a position in the result with one more coordinate, the depth, and gives that in an operand.
    static ::weft::Shape positionIn(unsigned operand, ::weft::Shape position);
  }];
}

// `value` is a promise that the keys lie from 0 to just below it.
def SortOp : WeftOp<"sort"> {
  let summary = "puts tensors in the order of the first one along an axis, keeping equal keys as they came";
  let arguments = (ins Variadic<TensorType>:$tensors, FoldAttr:$fold, OptionalAttr<SizeAttr>:$value);
  let results = (outs Variadic<TensorType>:$results);
}

def SearchOp : WeftOp<"search"> {
  let summary = "where each key would go in a sorted last axis, or in a range of it";
  let arguments = (ins TensorType:$sorted, TensorType:$keys, Variadic<TensorType>:$range, UnitAttr:$right);
  let results = (outs TensorType:$result);
}

// A pass adds `near`: for every `hintStride`th entry, how many offsets are not above it.
def ExpandOp : WeftOp<"expand"> {
  let summary = "for each entry that offsets cut into segments, its segment and its position there";
  let arguments = (ins TensorType:$offsets, Optional<TensorType>:$near);
  let results = (outs TensorType:$segment, TensorType:$position);
  let extraClassDeclaration = [{
    static constexpr int fineStride = 32, coarseStride = 1024;
    ::weft::Size hintCount(int stride);
    /// The one of those that `near` has.
    int hintStride();
  }];
}

// The tensors are the keys and the offsets. To list and not just count, the values and the results' offsets lie between.
// `value` is a promise that no segment has more distinct keys.
def GroupOp : WeftOp<"group", [OpAsmOpInterface]> {
  let summary = "counts each segment's distinct keys, or lists them in order with their values combined";
  let arguments = (ins Variadic<TensorType>:$tensors, SizeAttr:$value);
  let results = (outs Variadic<TensorType>:$results);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    static ::llvm::StringRef getDefaultDialect() { return "weft"; }
    /// The results' offsets; null if it only counts.
    ::mlir::Value starts() { return getNumOperands() > 2 ? getOperand(getNumOperands() - 2) : nullptr; }
    ::mlir::OperandRange values() { return getOperands().slice(1, getNumResults() - 1); }
    /// The highest promise that still lets a table of keys with these values fit on the chip.
    static ::std::int64_t mostKeys(::llvm::ArrayRef<::weft::DType> values);
  }];
}

def CountOp : WeftOp<"count", [HasParent<"ProgramOp">]> {
  let summary = "names a size that depends on data, and gives the most that it can be";
  let arguments = (ins TensorType:$total, StrAttr:$symbol, SizeAttr:$value);
}

def CheckOp : WeftOp<"check"> {
  let summary = "a tensor as it is where a condition holds; anywhere else is an error";
  let arguments = (ins TensorType:$source, TensorType:$condition, StrAttr:$message);
  let results = (outs TensorType:$result);
}

def EmptyOp : WeftOp<"empty"> {
  let summary = "a tensor of unspecified contents, to be written to";
  let results = (outs TensorType:$result);
  let hasVerifier = 0;
}

def YieldOp : WeftOp<"yield", [Terminator]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let hasVerifier = 0;
}

def IotaOp : WeftOp<"iota"> {
  let summary = "an i64 tensor whose elements are an expression of their position";
  let arguments = (ins SizeAttr:$value);
  let results = (outs TensorType:$result);
}

def ViewOp : WeftOp<"view"> {
  let summary = "reads a tensor through an index map and a boundary rule";
  let arguments = (ins TensorType:$source, IndexMapAttr:$map);
  let results = (outs TensorType:$result);
}

def GatherOp : WeftOp<"gather"> {
  let summary = "a view whose coordinates also use the elements of index tensors";
  let arguments = (ins TensorType:$source, Variadic<TensorType>:$indices, IndexMapAttr:$map);
  let results = (outs TensorType:$result);
}

def UpdateOp : WeftOp<"update"> {
  let summary = "a tensor with the elements that an index map selects replaced";
  let arguments = (ins TensorType:$base, TensorType:$value, Variadic<TensorType>:$indices, IndexMapAttr:$map);
  let results = (outs TensorType:$result);
}

// The region is empty, or combines the element that is there with the one that arrives.
def ScatterOp : WeftOp<"scatter", [OpAsmOpInterface]> {
  let summary = "an update whose indices have axes, so that several elements may go to one place";
  let arguments = (ins TensorType:$base, TensorType:$value, Variadic<TensorType>:$indices, IndexMapAttr:$map,
                       UnitAttr:$unique);
  let results = (outs TensorType:$result);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    static ::llvm::StringRef getDefaultDialect() { return "weft"; }
  }];
}

def KernelOp : WeftRegionOp<"kernel", [HasParent<"ProgramOp">]> {
  let summary = "fused ops: only the yielded tensors are stored";
  let arguments = (ins StrAttr:$label, OptionalAttr<PlacesAttr>:$places);
  let results = (outs Variadic<TensorType>:$results);
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}
