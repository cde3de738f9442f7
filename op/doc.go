// Package op provides fast convolutions for Gorgonia graphs.
//
// [Conv2D] takes the arguments of gorgonia.Conv2d, so moving a model over changes
// one word a layer. [Conv1D], [Conv3D] and the three transposed convolutions share
// its signature. All work in float32 and float64, have gradients of any order, and
// run on every Gorgonia machine. Results follow PyTorch and ONNX.
//
// The first time that each pass of a layer runs, it chooses the fastest solver for
// its device under a find mode, and stores the choice on disk for later
// processes. [Choices] tells what was chosen. The device is an AMD GPU, or else an
// NVIDIA GPU, or else the CPU, unless [WithDevice] says otherwise.
//
// [Rectify], [LeakyRelu], [MaxPool2D], [GlobalAveragePool2D], [BatchNorm],
// [Dropout], [Add] and [Mul] stand in for Gorgonia's layers of those names, and it lacks
// [MaxPool3D] and [SiLU]. Between them and the convolutions, tensors remain on the GPU.
//
// [GELU], [GELUTanh], [HardSwish], [HardSigmoid], [Clip], [PReLU], [GroupNorm], [InstanceNorm],
// [LayerNorm], [Linear], [MaxPool], [AveragePool], [AdaptiveAveragePool], [Resize], [Pad],
// [CrossEntropy] and [BinaryCrossEntropy] follow PyTorch, and run on the GPU too.
// For a gradient penalty, use [Gradients].
//
// A node's result is written to the same memory at every run, so a Value kept from
// one run changes at the next. Clone it, or use gorgonia.Read on a TapeMachine.
//
// A graph with any of these has one more input, named "findconv", which tells its
// memory from that of its clones. Do not bind or unbind it.
package op
