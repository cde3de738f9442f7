package cooktoom

import (
	"math"
	"testing"
)

// The algorithm is right if, summed over the nodes, output o, tap r and input i meet just when i = o + r.
func TestTheMatricesCorrelate(t *testing.T) {
	all := Nodes{0, 1, -1, 0.5, -2, 2, -0.625}
	for points := 3; points <= len(all)+1; points++ {
		for taps := 2; taps < points; taps++ {
			nodes, outputs := all[:points-1], points-taps+1
			x, w, y := nodes.Numerators(), nodes.Normalised(nodes.Powers(taps)), nodes.Powers(outputs)
			for index := range outputs * taps * points {
				o, r, i := index/points/taps, index/points%taps, index%points
				var got, want float64
				for node := range points {
					got += y[node][o] * w[node][r] * x[node][i]
				}
				if i == o+r {
					want = 1
				}
				if math.Abs(got-want) > 1e-12 {
					t.Fatalf("F(%d, %d): output %d, tap %d and input %d have weight %v", outputs, taps, o, r, i, got)
				}
			}
		}
	}
}
