package engine_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/findconv/findconv/internal/engine"
)

func TestTasksCompileSideBySideUntilCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	const tasks = 1 << 16 // more than any machine runs at once
	var started atomic.Int64
	// One at a time, the first would never end.
	task := func() {
		if started.Add(1) == 2 {
			cancel()
		}
		<-ctx.Done()
		panic("the caller meets this when it repeats the task")
	}
	engine.CompileSideBySide(ctx, slices.Repeat([]func(){task}, tasks))()
	if started.Load() == tasks {
		t.Error("every task began, though the second cancelled the rest")
	}
}
