// Package gemm describes a batched matrix product, and holds its float64 reference.
package gemm

import (
	"fmt"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
)

// Geometry is C = alpha·op(A)·op(B) + beta·C for row-major matrices, where op(A) is
// M×K and op(B) is K×N. It is comparable. All distances count elements.
type Geometry struct {
	Type      conv.Type
	Precision conv.Precision

	M, N, K        int
	TransA, TransB bool
	LDA, LDB, LDC  int // from one stored row to the next

	Batch                     int
	StrideA, StrideB, StrideC int // from one matrix of the batch to the next; A's and B's may be 0
}

// Check returns an error unless the geometry is one that a device can run.
func (g Geometry) Check() error {
	if min(g.M, g.N, g.K, g.Batch) < 1 {
		return errors.Errorf("GEMM %v: want sizes and a batch of at least 1", g)
	}
	for _, m := range g.matrices() {
		switch {
		case m.ld < m.columns:
			return errors.Errorf("GEMM %v: leading dimension %d of %s is less than its %d columns",
				g, m.ld, m.name, m.columns)
		case m.stride < 0:
			return errors.Errorf("GEMM %v: batch stride %d of %s is negative", g, m.stride, m.name)
		case m.rows > conv.MaxElements/m.ld || m.stride > conv.MaxElements/g.Batch:
			return errors.Errorf("GEMM %v: %s is too large: the limit is %d elements", g, m.name, conv.MaxElements)
		}
	}
	spanC := (g.M-1)*g.LDC + g.N
	if g.Batch > 1 && g.StrideC < spanC {
		return errors.Errorf("GEMM %v: matrices of C overlap: want a batch stride of at least %d", g, spanC)
	}
	return nil
}

type matrix struct {
	name                      string
	rows, columns, ld, stride int
}

// matrices returns A, B and C as they are stored.
func (g Geometry) matrices() [3]matrix {
	a, b := matrix{"A", g.M, g.K, g.LDA, g.StrideA}, matrix{"B", g.K, g.N, g.LDB, g.StrideB}
	if g.TransA {
		a.rows, a.columns = a.columns, a.rows
	}
	if g.TransB {
		b.rows, b.columns = b.columns, b.rows
	}
	return [...]matrix{a, b, {"C", g.M, g.N, g.LDC, g.StrideC}}
}

// Lens returns how many elements of A, B and C the product spans.
func (g Geometry) Lens() (a, b, c int) {
	span := func(m matrix) int { return (g.Batch-1)*m.stride + (m.rows-1)*m.ld + m.columns }
	m := g.matrices()
	return span(m[0]), span(m[1]), span(m[2])
}

// IndexA returns where element (i, k) of op(A) is stored.
func (g Geometry) IndexA(batch, i, k int) int {
	if g.TransA {
		i, k = k, i
	}
	return batch*g.StrideA + i*g.LDA + k
}

// IndexB returns where element (k, j) of op(B) is stored.
func (g Geometry) IndexB(batch, k, j int) int {
	if g.TransB {
		k, j = j, k
	}
	return batch*g.StrideB + k*g.LDB + j
}

// IndexC returns where element (i, j) of C is stored.
func (g Geometry) IndexC(batch, i, j int) int { return batch*g.StrideC + i*g.LDC + j }

// FLOP returns the product's operations, two for each multiply-add.
func (g Geometry) FLOP() float64 {
	return 2 * float64(g.Batch) * float64(g.M) * float64(g.N) * float64(g.K)
}

func (g Geometry) String() string {
	letter := map[bool]string{false: "N", true: "T"}
	return fmt.Sprintf("%v %v %s%s m%d n%d k%d ld%d,%d,%d batch%d stride%d,%d,%d", g.Type, g.Precision,
		letter[g.TransA], letter[g.TransB], g.M, g.N, g.K, g.LDA, g.LDB, g.LDC,
		g.Batch, g.StrideA, g.StrideB, g.StrideC)
}

// ReferenceAt computes element (i, j) of op(A)·op(B) in float64.
func ReferenceAt[T conv.Float](g Geometry, a, b []T, batch, i, j int) float64 {
	var sum float64
	for k := range g.K {
		sum += float64(a[g.IndexA(batch, i, k)]) * float64(b[g.IndexB(batch, k, j)])
	}
	return sum
}
