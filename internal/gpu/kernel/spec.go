package kernel

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

//go:embed builtins_amd.hip
var amdBuiltins string

// Spec asks for a kernel: a device function of one struct, from HIP sources.
type Spec struct {
	Name     string   // of the device function
	Sources  []string // source text, in order; nothing can be included
	Template []string // the function's template arguments
	Defines  []string // NAME=VALUE, as for -D

	ArgsType    string // the struct that the function takes
	ArgsSize    int    // of its Go mirror, which the compiler checks
	Threads     int    // in a block
	SharedBytes int    // of dynamic shared memory
	// Residents is how many blocks should fit a compute unit at once, or 0. It bounds the
	// registers that NVIDIA's compiler takes; AMD's would spill to meet it, so is not told.
	Residents int
	// Headerless says that it needs no more of AMD's built-in header than builtins_amd.hip has.
	Headerless bool
}

// Entry returns the symbol that Program exports.
func (s Spec) Entry() string { return "findconv_" + s.Name }

// Call returns the function's name with its template arguments.
func (s Spec) Call() string {
	if len(s.Template) == 0 {
		return s.Name
	}
	return s.Name + "<" + strings.Join(s.Template, ", ") + ">"
}

// Program returns the kernel as one translation unit, which needs no header or option.
func (s Spec) Program(t Target) string { return Module(t, s) }

// Module returns several kernels as one translation unit, with each of their sources once.
// They must have the same Defines, and different names.
func Module(t Target, specs ...Spec) string {
	var text strings.Builder
	if t.Vendor == AMD && !slices.ContainsFunc(specs, func(s Spec) bool { return !s.Headerless }) {
		text.WriteString(amdBuiltins)
	}
	vendor := [...]string{AMD: "FINDCONV_AMD=1", NVIDIA: "FINDCONV_NVIDIA=1"}[t.Vendor]
	for _, define := range append([]string{vendor, fmt.Sprint("WAVE_SIZE=", t.WaveSize)}, specs[0].Defines...) {
		fmt.Fprintf(&text, "#define %s\n", strings.Replace(define, "=", " ", 1))
	}
	var written []string
	for _, s := range specs {
		for _, source := range s.Sources {
			if !slices.Contains(written, source) {
				text.WriteString(source)
			}
		}
		written = append(written, s.Sources...)
		s.writeEntry(&text, t)
	}
	return text.String()
}

// IsHeaderless reports whether a program compiles both with and without AMD's built-in header.
func IsHeaderless(program string) bool { return strings.HasPrefix(program, amdBuiltins) }

func (s Spec) writeEntry(text *strings.Builder, t Target) {
	fmt.Fprintf(text, "\nstatic_assert(sizeof(%s) == %d, \"the Go mirror has another size\");\n",
		s.ArgsType, s.ArgsSize)
	bounds := fmt.Sprint(s.Threads)
	if t.Vendor == NVIDIA && s.Residents > 0 {
		bounds += fmt.Sprint(", ", s.Residents)
	}
	fmt.Fprintf(text, "extern \"C\" __global__ void __launch_bounds__(%s) %s(%s args) { %s(args); }\n",
		bounds, s.Entry(), s.ArgsType, s.Call())
}
