// A dense layer and a softmax in upstream MLIR, as a frontend would lower them.

#row = affine_map<(i, j) -> (j)>
#same = affine_map<(i, j) -> (i, j)>

func.func @mlp(%x: tensor<?x96xf32>, %w: tensor<96x32xf32>, %bias: tensor<32xf32>) -> tensor<?x32xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x96xf32>
  %empty = tensor.empty(%rows) : tensor<?x32xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x32xf32>) -> tensor<?x32xf32>
  %product = linalg.matmul ins(%x, %w : tensor<?x96xf32>, tensor<96x32xf32>)
                           outs(%zeros : tensor<?x32xf32>) -> tensor<?x32xf32>
  %hidden = linalg.generic {indexing_maps = [#same, #row, #same], iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : tensor<?x32xf32>, tensor<32xf32>) outs(%empty : tensor<?x32xf32>) {
  ^bb0(%p: f32, %b: f32, %unused: f32):
    %sum = arith.addf %p, %b : f32
    %squashed = math.tanh %sum : f32
    linalg.yield %squashed : f32
  } -> tensor<?x32xf32>
  %y = linalg.softmax dimension(1) ins(%hidden : tensor<?x32xf32>) outs(%empty : tensor<?x32xf32>) -> tensor<?x32xf32>
  return %y : tensor<?x32xf32>
}
