// Package models builds nine networks for tests and benchmarks, as Gorgonia's users write them. The Python files
// of bench/models have the same in PyTorch, with the same seeded weights and data.
package models

import (
	"slices"

	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Definition is a network with its loss and its solver, and the sizes at which it is timed.
type Definition struct {
	Name               string
	Example            []int // the shape of one input
	CPUBatch, GPUBatch int
	Update             Update
	HasDropout         bool

	build func(b *builder, x *gorgonia.Node) *gorgonia.Node
	loss  func(b *builder, y *gorgonia.Node) *gorgonia.Node
}

var (
	descent  = Update{Rate: 1e-3}
	momentum = Update{Rate: 1e-2, Momentum: 0.9}
	adam     = Update{Rate: 1e-4, Adam: true}
)

// Three small models, trained by plain gradient descent.
var (
	// ConvNet has the layers of Gorgonia's examples/convnet.
	ConvNet = Definition{
		Name: "convnet", Example: []int{1, 28, 28}, CPUBatch: 100, GPUBatch: 512,
		Update: descent, HasDropout: true, build: convNet, loss: oneHotCrossEntropy,
	}
	// ResNet18 is for images of 32×32.
	ResNet18 = Definition{
		Name: "resnet18", Example: []int{3, 32, 32}, CPUBatch: 32, GPUBatch: 256,
		Update: descent, build: resNet18, loss: oneHotCrossEntropy,
	}
	// VNet is a two-level volume segmenter.
	VNet = Definition{
		Name: "vnet", Example: []int{1, 48, 48, 48}, CPUBatch: 1, GPUBatch: 8,
		Update: descent, build: vNet, loss: squaredError,
	}

	Small = []Definition{ConvNet, ResNet18, VNet}
)

// Four networks as people train them.
var (
	// ResNet is ResNet18 with a bias in its classifier, trained by Adam.
	ResNet = Definition{
		Name: "resnet", Example: []int{3, 32, 32}, CPUBatch: 32, GPUBatch: 256,
		Update: adam, build: resNet, loss: crossEntropy,
	}
	// EfficientNet is B0, without stochastic depth.
	EfficientNet = Definition{
		Name: "efficientnet", Example: []int{3, 128, 128}, CPUBatch: 8, GPUBatch: 128,
		Update: adam, build: efficientNet, loss: crossEntropy,
	}
	// UNet2D has four levels and one class.
	UNet2D = Definition{
		Name: "unet2d", Example: []int{3, 128, 128}, CPUBatch: 4, GPUBatch: 64,
		Update: adam, build: uNet(1, 32, 64, 128, 256), loss: dice,
	}
	// UNet3D has three levels and three classes.
	UNet3D = Definition{
		Name: "unet3d", Example: []int{1, 48, 48, 48}, CPUBatch: 2, GPUBatch: 16,
		Update: momentum, build: uNet(3, 16, 32, 64), loss: crossEntropy,
	}

	Networks = []Definition{ResNet, EfficientNet, UNet2D, UNet3D}
)

// Two of torchvision's networks, with its names for their parameters.
var (
	// ConvNeXt is ConvNeXt-T, without stochastic depth.
	ConvNeXt = Definition{
		Name: "convnext", Example: []int{3, 128, 128}, CPUBatch: 8, GPUBatch: 128,
		Update: adam, build: convNeXt, loss: indexedCrossEntropy,
	}
	// MobileNet is MobileNetV3-Large.
	MobileNet = Definition{
		Name: "mobilenet", Example: []int{3, 128, 128}, CPUBatch: 16, GPUBatch: 256,
		Update: adam, HasDropout: true, build: mobileNet, loss: indexedCrossEntropy,
	}

	Torchvision = []Definition{ConvNeXt, MobileNet}
)

// All holds every model.
var All = slices.Concat(Networks, Small, Torchvision)

// Named returns one of All.
func Named(name string) (Definition, error) {
	var names []string
	for _, d := range All {
		if d.Name == name {
			return d, nil
		}
		names = append(names, d.Name)
	}
	return Definition{}, errors.Errorf("no model %q: want one of %v", name, names)
}
