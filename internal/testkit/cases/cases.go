// Package cases holds the layers that tests and benchmarks share.
//
// Edges and Large come with PyTorch's results for x, w and dy filled from
// conv.Seeded with SeedX, SeedW and SeedDY.
package cases

import (
	_ "embed"
	"encoding/json"
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
)

// The seeds of a case's tensors, and of the probe in its digests.
const (
	SeedX = iota + 1
	SeedW
	SeedDY
	seedProbe
)

// Case is a named layer.
type Case struct {
	Name string `json:"name"`
	conv.Layer
	GPUBatch int `json:"gpu_batch"` // replaces the batch in a GPU benchmark
	Want     struct {
		Y, DX, DW Digest
	} `json:"want"`
}

// Digest stands for a tensor: its Euclidean norm, and its dot product with a seeded probe.
type Digest struct {
	Shape     []int
	Norm, Dot float64
}

// Verify returns an error unless both figures of the tensor are within tolerance × the norm.
func Verify[T conv.Float](want Digest, shape []int, data []T, tolerance float64) error {
	if !slices.Equal(shape, want.Shape) {
		return errors.Errorf("shape is %v, want %v", shape, want.Shape)
	}
	var squares, dot float64
	for i, v := range data {
		squares += float64(v) * float64(v)
		dot += float64(v) * conv.Seeded(seedProbe, i)
	}
	norm, slack := math.Sqrt(squares), tolerance*want.Norm
	if math.Abs(norm-want.Norm) <= slack && math.Abs(dot-want.Dot) <= slack {
		return nil
	}
	return errors.Errorf("norm and dot are %v and %v, want %v and %v within %.3g",
		norm, dot, want.Norm, want.Dot, slack)
}

var (
	//go:embed suite.json
	suite []byte
	//go:embed edges.json
	edges []byte
	//go:embed large.json
	large []byte
)

// Suite returns the benchmark layers, from real 2D and 3D networks. They have no digests.
func Suite() []Case { return decode(suite) }

// Edges returns shapes from public bug reports against convolution libraries.
func Edges() []Case { return decode(edges) }

// Large returns shapes of about a gigabyte, whose digests were computed in float32.
func Large() []Case { return decode(large) }

func decode(embedded []byte) (list []Case) {
	if err := json.Unmarshal(embedded, &list); err != nil {
		panic(err)
	}
	return list
}
