package layers

import (
	"math"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/layer"
)

// channels runs the kinds that sum over channels, or apply a channel's numbers to its elements.
type channels[T conv.Float] struct {
	kernels *simd.Kernels[T]
	layer.Problem
	tiling tiling
}

// partial is what one tile adds to one channel.
type partial struct{ count, sum, products float64 }

func channelWorkspace(p layer.Problem) int {
	switch p.Kind {
	case layer.Sum, layer.Moments, layer.NormalizeSums:
		return p.C * newTiling(p).parts() * int(unsafe.Sizeof(partial{}))
	}
	return 0
}

// eachTile shares the tiles among the threads.
func (c *channels[T]) eachTile(a call, do func(tile, *scratch[T])) error {
	tiles := c.tiling.parts() * c.tiling.channels.pieces()
	return withScratch(a.limit, c.Type, tiles, func(i int, s *scratch[T]) { do(c.tiling.tile(i), s) })
}

func (*channels[T]) tensor(b driver.Buffer, t tile) []T { return driver.Elements[T](b)[t.start:] }

// row returns a tile's channels from one row of a [rows, C] buffer.
func (c *channels[T]) row(b driver.Buffer, row int, t tile) []T {
	return driver.Elements[T](b)[row*c.C:][t.channels.lo:t.channels.hi]
}

// deviationScale returns 1 / √(variance + epsilon).
func (c *channels[T]) deviationScale(variance T) float64 {
	return 1 / math.Sqrt(float64(variance)+c.Epsilon)
}

func (c *channels[T]) spread(a call) error {
	return c.eachTile(a, func(t tile, s *scratch[T]) {
		values := s.terms[0][:]
		for i, v := range c.row(a.Inputs[0], 0, t) {
			values[i] = v * T(c.Factor)
		}
		c.kernels.Fill(t.Block, c.tensor(a.Outputs[0], t), values)
	})
}

func (c *channels[T]) normalize(a call) error {
	x, stats, scale, bias := a.Inputs[0], a.Inputs[1], a.Inputs[2], a.Inputs[3]
	return c.eachTile(a, func(t tile, s *scratch[T]) {
		gains := s.terms[0][:]
		variances := c.row(stats, 1, t)
		for i, factor := range c.row(scale, 0, t) {
			gains[i] = factor * T(c.deviationScale(variances[i]))
		}
		c.kernels.Affine(t.Block, c.tensor(a.Outputs[0], t), c.tensor(x, t), c.row(stats, 0, t), gains, c.row(bias, 0, t))
	})
}

func (c *channels[T]) normalizeGradient(a call) error {
	x, stats, dy, scale, sums := a.Inputs[0], a.Inputs[1], a.Inputs[2], a.Inputs[3], a.Inputs[4]
	return c.eachTile(a, func(t tile, s *scratch[T]) {
		offsets, slopes, gains := s.terms[0][:], s.terms[1][:], s.terms[2][:]
		variances, plain, weighted := c.row(stats, 1, t), c.row(sums, 0, t), c.row(sums, 1, t)
		for i, factor := range c.row(scale, 0, t) {
			deviationScale := c.deviationScale(variances[i])
			offsets[i] = T(c.Factor * float64(plain[i]))
			slopes[i] = T(-c.Factor * float64(weighted[i]) * deviationScale)
			gains[i] = factor * T(deviationScale)
		}
		c.kernels.Combine(t.Block, c.tensor(a.Outputs[0], t), c.tensor(dy, t), c.tensor(x, t),
			offsets, c.row(stats, 0, t), slopes, gains)
	})
}

// reduce has each tile measure its channels into the workspace, then finishes each channel from its parts.
func (c *channels[T]) reduce(
	a call, measure func(tile, *scratch[T], partials), finish func(channel int, parts []partial),
) error {
	parts := c.tiling.parts()
	all := unsafe.Slice((*partial)(unsafe.Pointer(&driver.Elements[float64](a.Workspace)[0])), c.C*parts)
	err := c.eachTile(a, func(t tile, s *scratch[T]) {
		measure(t, s, partials{all[t.channels.lo*parts+t.part:], parts})
	})
	if err != nil {
		return err
	}
	return newCut(c.C, tileRun/parts).each(a.limit, func(s span) {
		for channel := s.lo; channel < s.hi; channel++ {
			finish(channel, all[channel*parts:][:parts])
		}
	})
}

// partials is where a tile's results go.
type partials struct {
	all    []partial
	stride int
}

func (p partials) of(channel int) *partial { return &p.all[channel*p.stride] }

// correlate measures the sums of u − uCentre, and of its products with v − vCentre.
func (c *channels[T]) correlate(t tile, s *scratch[T], into partials, u, v driver.Buffer, uCentres, vCentres []T) {
	c.kernels.Correlate(t.Block, &s.correlation, c.tensor(u, t), c.tensor(v, t), uCentres, vCentres)
	for i := range t.Channels {
		*into.of(i) = partial{float64(t.Examples * t.Width), s.correlation.Sums[i], s.correlation.Products[i]}
	}
}

func total(parts []partial) (all partial) {
	for _, p := range parts {
		all = partial{all.count + p.count, all.sum + p.sum, all.products + p.products}
	}
	return all
}

func (c *channels[T]) sum(a call) error {
	sums := driver.Elements[T](a.Outputs[0])
	return c.reduce(a, func(t tile, s *scratch[T], into partials) {
		c.correlate(t, s, into, a.Inputs[0], a.Inputs[0], s.zeros[:], s.zeros[:])
	}, func(channel int, parts []partial) {
		sums[channel] = T(total(parts).sum * c.Factor)
	})
}

func (c *channels[T]) normalizeSums(a call) error {
	x, stats, dy := a.Inputs[0], a.Inputs[1], a.Inputs[2]
	variances, sums := driver.Elements[T](stats)[c.C:], driver.Elements[T](a.Outputs[0])
	return c.reduce(a, func(t tile, s *scratch[T], into partials) {
		c.correlate(t, s, into, dy, x, s.zeros[:], c.row(stats, 0, t))
	}, func(channel int, parts []partial) {
		all := total(parts)
		sums[channel], sums[c.C+channel] = T(all.sum), T(all.products*c.deviationScale(variances[channel]))
	})
}

// moments measures from each channel's first element, so that the rounding of a large
// mean does not swamp a small deviation. A part's products are the squares about its own mean.
func (c *channels[T]) moments(a call) error {
	x, stats := driver.Elements[T](a.Inputs[0]), driver.Elements[T](a.Outputs[0])
	origin := func(channel int) T { return x[channel*c.tiling.plane.total] }
	return c.reduce(a, func(t tile, s *scratch[T], into partials) {
		centres := s.terms[0][:t.Channels]
		for i := range centres {
			centres[i] = origin(t.channels.lo + i)
		}
		c.correlate(t, s, into, a.Inputs[0], a.Inputs[0], centres, centres)
		if recentre(centres, into) {
			c.correlate(t, s, into, a.Inputs[0], a.Inputs[0], centres, centres)
		}
		for i, centre := range centres {
			p := into.of(i)
			p.products = max(p.products-p.sum*p.sum/p.count, 0)
			p.sum += p.count * (float64(centre) - float64(origin(t.channels.lo+i)))
		}
	}, func(channel int, parts []partial) {
		all := total(parts)
		mean := all.sum / all.count
		for _, p := range parts {
			gap := p.sum/p.count - mean
			all.products += p.count * gap * gap
		}
		stats[channel], stats[c.C+channel] = T(float64(origin(channel))+mean), T(all.products/all.count)
	})
}

// recentre moves to its mean each centre that proved so far from it that the variance
// would lose digits, and reports whether any did.
func recentre[T conv.Float](centres []T, measured partials) (moved bool) {
	const mostCancelled = 0.9
	for i := range centres {
		if p := measured.of(i); p.sum*p.sum > mostCancelled*p.count*p.products {
			centres[i] += T(p.sum / p.count)
			moved = true
		}
	}
	return moved
}
