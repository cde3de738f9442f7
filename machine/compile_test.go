package machine_test

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
)

// largeGraphs add about as many nodes as they are asked for.
var largeGraphs = []struct {
	name  string
	build func(b *testing.B, g *gorgonia.ExprGraph, nodes int)
}{
	{"chain", func(b *testing.B, g *gorgonia.ExprGraph, nodes int) {
		x := addVector(g, "x", 1, 2, 3)
		y := x
		for range nodes / 5 {
			y = gorgonia.Must(gorgonia.Tanh(y))
		}
		differentiate(b, gorgonia.Must(gorgonia.Sum(y)), x)
	}},
	{"sum", func(_ *testing.B, g *gorgonia.ExprGraph, nodes int) {
		var terms gorgonia.Nodes
		for i := range nodes / 3 {
			terms = append(terms, gorgonia.Must(gorgonia.Square(addVector(g, fmt.Sprint("x", i), 1, 2, 3))))
		}
		gorgonia.Must(gorgonia.ReduceAdd(terms))
	}},
	{"scalars", func(_ *testing.B, g *gorgonia.ExprGraph, nodes int) {
		x := gorgonia.NewScalar(g, gorgonia.Float64, gorgonia.WithName("x"), gorgonia.WithValue(0.5))
		y := x
		for range nodes / 2 {
			y = gorgonia.Must(gorgonia.Add(gorgonia.Must(gorgonia.Sin(y)), x))
		}
	}},
	{"layers", func(b *testing.B, g *gorgonia.ExprGraph, nodes int) {
		y := graphtest.Variable(g, "x", seeded(1, 2, 2, 4, 4))
		var weights gorgonia.Nodes
		for i := range nodes / 6 {
			weights = append(weights, graphtest.Variable(g, fmt.Sprint("w", i), seeded(i, 2, 2, 1, 1)))
			y = gorgonia.Must(op.Rectify(gorgonia.Must(op.Conv2D(y, weights[i], nil, nil, nil, nil))))
		}
		differentiate(b, gorgonia.Must(gorgonia.Sum(y)), weights...)
	}},
}

// BenchmarkCompile times a machine's making and first run. Its time for a node should hardly grow with the graph.
func BenchmarkCompile(b *testing.B) {
	for _, graph := range largeGraphs {
		for _, nodes := range []int{5000, 50000} {
			b.Run(fmt.Sprint(graph.name, "/", nodes), func(b *testing.B) {
				g := gorgonia.NewGraph()
				graph.build(b, g, nodes)
				for b.Loop() {
					m, err := machine.New(g, machine.WithDevice("cpu"), machine.WithFindMode(findmode.Fast))
					succeed(b, err)
					succeed(b, cmp.Or(m.RunAll(), m.Close()))
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(g.AllNodes())), "ns/node")
			})
		}
	}
}
