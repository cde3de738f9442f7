package layers

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/layer"
)

type elementArgs struct {
	_              operands
	blocks, length int64
	odds           uint64
}

func elementLaunches(p layer.Problem, t kernel.Target) []launch {
	args, perThread := elementArgs{length: int64(p.Len())}, 8
	if p.Kind == layer.Draw {
		args.odds, perThread = p.Odds(), 64
	}
	args.blocks = gridFor(conv.CeilDiv(p.Len(), perThread*threads), t)
	return []launch{{args.blocks, kernel.Args(&args)}}
}
