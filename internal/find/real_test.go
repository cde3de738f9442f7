package find_test

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/op"
)

// deterministicLayers are of every kind that has solvers of its own, and large enough to be shared among threads.
var deterministicLayers = []conv.Layer{
	{
		X: []int{6, 32, 28, 28}, W: []int{48, 32, 3, 3}, Pad: []int{1, 1},
		Epilogue: conv.Epilogue{Bias: true, Rectify: true},
	},
	{X: []int{8, 96, 14, 14}, W: []int{64, 96, 1, 1}},
	{X: []int{4, 3, 64, 64}, W: []int{16, 3, 7, 7}, Pad: []int{3, 3}, Stride: []int{2, 2}},
	{X: []int{8, 48, 28, 28}, W: []int{48, 1, 3, 3}, Pad: []int{1, 1}, Groups: 48},
	{X: []int{1, 16, 8, 16, 16}, W: []int{16, 16, 3, 3, 3}, Pad: []int{1, 1, 1}, Type: conv.Float64},
	{X: []int{4, 32, 8, 8}, W: []int{32, 16, 4, 4}, Pad: []int{1, 1}, Stride: []int{2, 2}, Transposed: true},
}

func TestSameBitsOnTheCPU(t *testing.T) { testSameBits(t, "cpu") }

func TestSameBitsOnARealGPU(t *testing.T) { testSameBits(t, gputest.RealGPU(t).Info().Name) }

func testSameBits(t *testing.T, device string) {
	if testenv.InChild() {
		printBits(t, device)
		return
	}
	shared := "FINDCONV_CACHE_DIR=" + t.TempDir()
	runs := [][]string{
		{shared, "GOMAXPROCS=2"},
		{shared, "GOMAXPROCS=2"},
		{"FINDCONV_CACHE_DIR=" + t.TempDir(), "GOMAXPROCS=7", "FINDCONV_FIND_MODE=FAST"},
		{shared, "GOMAXPROCS=1", "FINDCONV_FIND_MODE=NORMAL"},
		{shared, "GOMAXPROCS=3", "FINDCONV_FIND_ENFORCE=SEARCH_DB_UPDATE"},
		{shared, "GOMAXPROCS=3", "FINDCONV_FIND_MODE=HYBRID"},
	}
	if testing.Short() {
		runs = runs[1:3]
	}
	var want []string
	for i, env := range runs {
		got := regexp.MustCompile(`bits .*`).FindAllString(testenv.Rerun(t, testenv.Self(t), env...), -1)
		if i == 0 {
			want = got
		}
		if len(got) != len(deterministicLayers) || !slices.Equal(got, want) {
			t.Errorf("with %q:\n got %q\nwant %q", env[1:], got, want)
		}
	}
}

func printBits(t *testing.T, device string) {
	for _, l := range deterministicLayers {
		m, err := graphtest.New(l, op.WithDevice(device), op.WithDeterminism())
		if err == nil {
			err = m.Backpropagate()
		}
		if err == nil {
			err = m.Run()
		}
		if err != nil {
			t.Fatal(err)
		}
		hash := sha256.New()
		for _, value := range m.Results() {
			hash.Write(driver.Bytes(graphtest.Floats(value)))
		}
		fmt.Printf("bits %x\n", hash.Sum(nil)[:8])
	}
}

// A check that is too strict would rule out right solvers in silence, and only cost speed.
func TestRightSolversAreNotRuledOutOnTheCPU(t *testing.T) { testNoneRuledOut(t, cpu.Open()) }

func TestRightSolversAreNotRuledOutOnARealGPU(t *testing.T) { testNoneRuledOut(t, gputest.RealGPU(t)) }

func testNoneRuledOut(t *testing.T, device driver.Device) {
	problems := slices.Concat(conformance.Problems(conv.Float32, conv.Exact),
		conformance.Problems(conv.Float64, conv.Exact))
	step := 1
	if testing.Short() || !device.Info().Host {
		step = 23
	}
	for _, s := range device.Solvers() {
		t.Run(s.Info().Name, func(t *testing.T) {
			t.Parallel()
			cfg := config.Config{
				Enforce: config.EnforceDBClean, CacheDir: t.TempDir(), OnlySolvers: []string{s.Info().Name},
			}
			finder := find.New(cfg, []driver.SolverInfo{s.Info()})
			for i := 0; i < len(problems); i += step {
				if !s.Applies(problems[i]) {
					continue
				}
				_, err := finder.Find(t.Context(), device, find.Request{Problem: problems[i], Budget: 1})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestFoundGEMMIsRightOnTheCPU(t *testing.T) { testFoundGEMM(t, cpu.Open(), 1) }

func TestFoundGEMMIsRightOnARealGPU(t *testing.T) { testFoundGEMM(t, gputest.RealGPU(t), 3) }

func testFoundGEMM(t *testing.T, device driver.Device, step int) {
	finder := find.New(config.Config{Enforce: config.EnforceNone, Mode: findmode.Hybrid, CacheDir: t.TempDir()}, nil)
	geometries := conformance.Geometries(conv.Float32, conv.Exact)
	for i := 0; i < len(geometries); i += step {
		g, deterministic := geometries[i], i%2 == 0
		c, err := finder.FindGEMM(t.Context(), device, find.GEMMRequest{Geometry: g, Deterministic: deterministic})
		if err != nil {
			t.Fatal(err)
		}
		kernels := device.GEMM().Kernels(g)
		kernel := kernels[slices.IndexFunc(kernels, func(k driver.GEMMKernel) bool { return k.Params == c.Params })]
		if deterministic && !kernel.Deterministic || kernel.Workspace != c.Workspace {
			t.Errorf("%v: chose %+v, with a workspace of %d", g, kernel, c.Workspace)
		}
		for _, loser := range c.Losers {
			if strings.HasPrefix(loser.Reason, "wrong") || strings.HasPrefix(loser.Reason, "failed") {
				t.Errorf("%v: %s: %s", g, loser.Solver, loser.Reason)
			}
		}
		args := driver.GEMMArgs{Alpha: 2, Beta: 0.5, OffsetC: 1}
		if err := conformance.CheckGEMM(device, g, kernel, args); err != nil {
			t.Error(err)
		}
	}
}
