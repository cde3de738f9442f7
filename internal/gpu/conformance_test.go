package gpu_test

import (
	"testing"

	"github.com/findconv/findconv/internal/checklist"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/testkit/gputest"
)

// The host compiles each kernel, so a sample runs: every kernel of every pass of every
// solver, and whatever other cases those kernels serve.
func TestConformanceOnTheDouble(t *testing.T) {
	for _, on := range []struct {
		target  string
		formats []checklist.Format
	}{
		{gputest.Wave64, checklist.Formats},
		{gputest.Wave32, checklist.Formats},
		// These differ from those in their matrix units.
		{"gfx942", checklist.Formats[2:3]},
		{"gfx1201", checklist.Formats[3:]},
	} {
		t.Run(on.target, func(t *testing.T) {
			device := gputest.NewDouble(t, gputest.Options{Targets: []string{on.target}}).Device(0)
			t.Parallel()
			for _, format := range on.formats {
				t.Run(format.String(), func(t *testing.T) {
					if testing.Short() && format != checklist.Formats[0] {
						t.Skip("is left to the full run")
					}
					t.Parallel()
					gputest.Conform(t, device, sample(gputest.NewSurvey(t, device.Target()), format), true)
				})
			}
		})
	}
}

func sample(survey *gputest.Survey, format checklist.Format) []checklist.Case {
	if gputest.Whole() {
		all := survey.Suite(format)
		return append(checklist.Defaults(all), survey.Cover(all, bySetting)...)
	}
	cases := survey.SmallDefaults(2e6, format)
	if testing.Short() || format != checklist.Formats[0] {
		return survey.Cover(cases, gputest.ByFunction)
	}
	return survey.Sharing(cases, survey.Cover(cases, gputest.BySolver))
}

func TestConformanceOnARealGPU(t *testing.T) {
	device := gputest.RealGPU(t)
	t.Logf("%+v", device.Info())
	for _, format := range checklist.Formats {
		o := conformance.Options{Type: format.Type, Precision: format.Precision, Random: 50}
		t.Run(format.String(), func(t *testing.T) {
			t.Parallel()
			if !gputest.Whole() {
				gputest.Conform(t, device, sample(gputest.NewSurvey(t, device.Target()), format), true)
				return
			}
			for _, solver := range device.Solvers() {
				t.Run(solver.Info().Name, func(t *testing.T) {
					t.Parallel()
					report := conformance.Run(device, solver, o)
					// A solver may be for some formats only, but every one runs in float32.
					if report.Passed+len(report.Failures) == 0 && format != checklist.Formats[0] {
						t.Skip("applies to no problem")
					}
					passed(t, report)
				})
			}
			t.Run("GEMM", func(t *testing.T) {
				t.Parallel()
				passed(t, conformance.RunGEMM(device, o))
			})
		})
	}
}

func passed(t *testing.T, report conformance.Report) {
	t.Helper()
	if err := report.Err(); err != nil {
		t.Error(err)
	}
	t.Logf("%d checks passed", report.Passed)
}

func TestBrokenKernelsFailOnTheDouble(t *testing.T) {
	gputest.CatchBrokenKernels(t, gputest.NewDouble(t, gputest.Options{}).Device(0))
}

func TestShufflesFailAtTheWrongWaveSize(t *testing.T) {
	spec := sumSpec
	spec.Sources = []string{"#undef WAVE_SIZE\n#define WAVE_SIZE 64\n", sumSource}
	device := gputest.NewDouble(t, gputest.Options{Targets: []string{gputest.Wave32}}).Device(0)
	wantError(t, runSum(device, spec), "the sum is")
}

func TestWindowsOnTheDouble(t *testing.T) {
	device := gputest.NewDouble(t, gputest.Options{}).Device(0)
	t.Parallel()
	survey := gputest.NewSurvey(t, device.Target())
	if !gputest.Whole() {
		gputest.Conform(t, device, survey.WindowSample(), true)
		return
	}
	for _, format := range checklist.Formats {
		t.Run(format.String(), func(t *testing.T) { gputest.Conform(t, device, checklist.Windows(survey, format), true) })
	}
}

func TestWindowsOnARealGPU(t *testing.T) {
	device := gputest.RealGPU(t)
	t.Parallel()
	for _, format := range checklist.Formats {
		t.Run(format.String(), func(t *testing.T) {
			t.Parallel()
			gputest.Conform(t, device, checklist.Windows(device, format), true)
		})
	}
}
