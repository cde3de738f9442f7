package layers

import (
	"math"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/layer"
)

// channels runs the kinds that sum over channels, or apply a channel's numbers to its elements.
type channels[T conv.Float] struct {
	kernels *Kernels[T]
	layer.Problem
	tiling tiling
}

// perChannel has a value for each channel of a tile.
type perChannel[T any] [denseTileChannels]T

// partial is what one tile adds to one channel.
type partial struct{ count, sum, products float64 }

func channelWorkspace(p layer.Problem) int {
	switch p.Kind {
	case layer.Sum, layer.Moments, layer.NormalizeSums:
		return p.C * newTiling(p).parts() * int(unsafe.Sizeof(partial{}))
	}
	return 0
}

func (channels[T]) tensor(b driver.Buffer, t tile) []T { return driver.Elements[T](b)[t.start:] }

// row returns a tile's channels from one row of a [rows, C] buffer.
func (c channels[T]) row(b driver.Buffer, row int, t tile) []T {
	return driver.Elements[T](b)[row*c.C:][t.channels.lo:t.channels.hi]
}

// deviationScale returns 1 / √(variance + epsilon).
func (c channels[T]) deviationScale(variance T) float64 {
	return 1 / math.Sqrt(float64(variance)+c.Epsilon)
}

func (c channels[T]) spread(a driver.LayerArgs) error {
	return c.tiling.each(func(t tile) {
		var values perChannel[T]
		for i, v := range c.row(a.Inputs[0], 0, t) {
			values[i] = v * T(c.Factor)
		}
		c.kernels.Fill(t.Block, c.tensor(a.Outputs[0], t), values[:])
	})
}

func (c channels[T]) normalize(a driver.LayerArgs) error {
	x, stats, scale, bias := a.Inputs[0], a.Inputs[1], a.Inputs[2], a.Inputs[3]
	return c.tiling.each(func(t tile) {
		var gains perChannel[T]
		variances := c.row(stats, 1, t)
		for i, s := range c.row(scale, 0, t) {
			gains[i] = s * T(c.deviationScale(variances[i]))
		}
		c.kernels.Affine(t.Block, c.tensor(a.Outputs[0], t), c.tensor(x, t), c.row(stats, 0, t), gains[:], c.row(bias, 0, t))
	})
}

func (c channels[T]) normalizeGradient(a driver.LayerArgs) error {
	x, stats, dy, scale, sums := a.Inputs[0], a.Inputs[1], a.Inputs[2], a.Inputs[3], a.Inputs[4]
	return c.tiling.each(func(t tile) {
		var offsets, slopes, gains perChannel[T]
		variances, plain, weighted := c.row(stats, 1, t), c.row(sums, 0, t), c.row(sums, 1, t)
		for i, s := range c.row(scale, 0, t) {
			deviationScale := c.deviationScale(variances[i])
			offsets[i] = T(c.Factor * float64(plain[i]))
			slopes[i] = T(-c.Factor * float64(weighted[i]) * deviationScale)
			gains[i] = s * T(deviationScale)
		}
		c.kernels.Combine(t.Block, c.tensor(a.Outputs[0], t), c.tensor(dy, t), c.tensor(x, t),
			offsets[:], c.row(stats, 0, t), slopes[:], gains[:])
	})
}

// reduce has each tile measure its channels into the workspace, then finishes each channel from its parts.
func (c channels[T]) reduce(workspace driver.Buffer, measure func(t tile, into partials), finish func(channel int, parts []partial)) error {
	parts := c.tiling.parts()
	all := unsafe.Slice((*partial)(unsafe.Pointer(&driver.Elements[float64](workspace)[0])), c.C*parts)
	err := c.tiling.each(func(t tile) { measure(t, partials{all[t.channels.lo*parts+t.part:], parts}) })
	if err != nil {
		return err
	}
	return newCut(c.C, tileRun/parts).each(func(s span) {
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
func (c channels[T]) correlate(t tile, into partials, u, v driver.Buffer, uCentres, vCentres []T) {
	var sums, products perChannel[float64]
	c.kernels.Correlate(t.Block, sums[:], products[:], c.tensor(u, t), c.tensor(v, t), uCentres, vCentres)
	for i := range t.Channels {
		*into.of(i) = partial{float64(t.Examples * t.Width), sums[i], products[i]}
	}
}

func total(parts []partial) (all partial) {
	for _, p := range parts {
		all = partial{all.count + p.count, all.sum + p.sum, all.products + p.products}
	}
	return all
}

func (c channels[T]) sum(a driver.LayerArgs) error {
	sums := driver.Elements[T](a.Outputs[0])
	return c.reduce(a.Workspace, func(t tile, into partials) {
		var zeros perChannel[T]
		c.correlate(t, into, a.Inputs[0], a.Inputs[0], zeros[:], zeros[:])
	}, func(channel int, parts []partial) {
		sums[channel] = T(total(parts).sum * c.Factor)
	})
}

func (c channels[T]) normalizeSums(a driver.LayerArgs) error {
	x, stats, dy := a.Inputs[0], a.Inputs[1], a.Inputs[2]
	variances, sums := driver.Elements[T](stats)[c.C:], driver.Elements[T](a.Outputs[0])
	return c.reduce(a.Workspace, func(t tile, into partials) {
		var zeros perChannel[T]
		c.correlate(t, into, dy, x, zeros[:], c.row(stats, 0, t))
	}, func(channel int, parts []partial) {
		all := total(parts)
		sums[channel], sums[c.C+channel] = T(all.sum), T(all.products*c.deviationScale(variances[channel]))
	})
}

// moments measures from each channel's first element, so that the rounding of a large
// mean does not swamp a small deviation. A part's products are the squares about its own mean.
func (c channels[T]) moments(a driver.LayerArgs) error {
	x, stats := driver.Elements[T](a.Inputs[0]), driver.Elements[T](a.Outputs[0])
	origin := func(channel int) T { return x[channel*c.tiling.plane.total] }
	return c.reduce(a.Workspace, func(t tile, into partials) {
		var centres perChannel[T]
		for i := range t.Channels {
			centres[i] = origin(t.channels.lo + i)
		}
		c.correlate(t, into, a.Inputs[0], a.Inputs[0], centres[:], centres[:])
		if recentre(centres[:t.Channels], into) {
			c.correlate(t, into, a.Inputs[0], a.Inputs[0], centres[:], centres[:])
		}
		for i, centre := range centres[:t.Channels] {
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
