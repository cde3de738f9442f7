package cpu

import "github.com/findconv/findconv/internal/conv"

// measureTransforms works out what depends on the slab but not on the blocks of channels.
func (c *winogradSchedule[T]) measureTransforms() {
	lanes := c.k.Lanes
	c.spareLen = 0
	for side := range sides {
		shape := c.shape(side)
		c.windowLen[side] = shape.extent().Volume() * shape.inner * lanes
		c.spareLen = max(c.spareLen, shape.spareVectors()*lanes)
		cycles := tilingCycles(c.k, shape)
		if side != filterSide {
			f, images := c.frame(side), float64(c.slabs.images.size)
			c.vectorCycles[side], c.vectorBytes[side] = images*(cycles+frameCycles(c.k, f)), images*float64(lanes)*frameBytes[T](f)
			continue
		}
		runs, vectors := 1, lanes*c.Filter.Volume()
		if c.Pass == conv.BackwardData {
			runs, vectors = lanes, conv.RoundUp(c.Filter.Volume(), lanes/2)
		}
		c.vectorCycles[side], c.vectorBytes[side] = cycles+transposeCycles(c.k, runs, vectors), float64(bytesOf[T](c.windowLen[side]))
	}
}

// transforming returns the cycles and the traffic of transforming each block of a side once.
func (c *winogradSchedule[T]) transforming(side int) (cycles, bytes float64) {
	vectors, count := conv.CeilDiv(c.results, c.k.Lanes), c.slabs.filled()
	switch side {
	case sourceSide:
		vectors = conv.CeilDiv(c.sources, c.k.Lanes)
	case filterSide:
		count = float64(conv.CeilDiv(c.sources, c.k.Lanes))
	}
	count *= times(c.Groups, vectors)
	return count * c.vectorCycles[side], count * c.vectorBytes[side]
}

// far reports whether the shared operands are too large to stay in the cache.
func (c *winogradSchedule[T]) far() bool {
	return bytesOf[T](c.sharedLen(c.a)+c.sharedLen(c.b)) > level2/2
}

// fetched returns the shared operand whose next point is fetched during a product: the larger.
func (c *winogradSchedule[T]) fetched() int {
	if c.shared[c.a] && (!c.shared[c.b] || c.pointLen(c.a) > c.pointLen(c.b)) {
		return c.a
	}
	return c.b
}

func (c *winogradSchedule[T]) estimate() estimate {
	tiles, counts := c.tiles(), c.counts()
	e := estimate{
		units: c.blockCount(c.c) * c.parts, tiles: tileBytes[T](tiles[:]...),
	}
	size := contraction{rows: c.items(sourceSide), columns: c.vectors(resultSide), terms: c.sourceBlocks.size, mode: c.mode}
	if c.Pass == conv.BackwardWeights {
		size.rows, size.terms = size.terms, size.rows
	}
	blocks := times(c.Groups, conv.CeilDiv(c.results, c.k.Lanes)) / float64(size.columns) * c.slabs.filled() * c.sourceBlocks.filled()
	t := tally{
		products: blocks * float64(c.points.Volume()) * contractCycles(c.k, size), moves: blocks * cyclesPerBlock,
		surprise: partsBytes[T](c.parts, c.Len(conv.W)), footprint: e.tiles,
	}
	for side := range sides {
		cycles, bytes := c.transforming(side)
		uses, read := float64(counts[missingAxis(side)]), blocks*float64(bytesOf[T](c.blockLen(side)))
		rounds := uses
		switch {
		case c.shared[side]:
			t.moves += cycles + read/uses*cyclesPerSharedByte
			t.surprise += bytes + read/uses
			t.footprint += bytesOf[T](c.blockLen(side))
			if c.far() {
				t.expected += read
				if side != c.fetched() {
					t.moves += read * cyclesPerUnfetchedByte
				}
			} else {
				t.revisited += read
			}
			continue
		case side == c.c:
			rounds = float64(c.parts)
		case side == c.keeper() && counts[missingAxis(c.c)] == 1:
			rounds = min(uses, max(1, 4/float64(c.blockCount(side))))
		}
		t.moves += rounds * cycles
		t.expected += rounds * bytes
		t.revisited += read * (1 + rounds/uses)
		t.footprint += int(bytes / float64(c.blockCount(side)))
	}
	e.cycles = t.cycles() + c.screening
	return e
}
