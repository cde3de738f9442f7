package solver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/gpu/kernel"
)

// merge makes some launches, from the one at index `first` on, share a grid. That saves the microseconds
// between kernels, which are most of the cost of one that finds nothing to do. Each block runs the merged
// functions one after another, so none may read what another writes, and at most one may use shared memory
// in a run. They must have as many threads.
func (s *schedule) merge(first, count int) {
	if s.tooLarge {
		return
	}
	for i := first + 1; i < first+count; i++ {
		s.launches[i].merged = true
	}
}

// grid is the launches that run as one kernel.
type grid []launch

// grids groups launches as they were merged.
func grids(launches []launch) (list []grid) {
	start := 0
	for end := 1; end <= len(launches); end++ {
		if end == len(launches) || !launches[end].merged {
			list, start = append(list, launches[start:end]), end
		}
	}
	return list
}

func (g grid) blocks() (most int) {
	for _, l := range g {
		most = max(most, l.blocks)
	}
	return most
}

// mergedSpec returns the kernel that calls several. Each has a namespace, in which its own macros hold.
// The parameter has, for each, its Args and then its number of blocks.
func mergedSpec(parts []kernel.Spec) kernel.Spec {
	merged := kernel.Spec{ArgsType: "MergedArgs", Threads: parts[0].Threads, Headerless: true}
	var names []string
	var namespaces, fields, calls strings.Builder
	for i, part := range parts {
		fmt.Fprintf(&namespaces, "namespace part%d {\n", i)
		for _, d := range part.Defines {
			fmt.Fprintf(&namespaces, "#define %s\n", strings.Replace(d, "=", " ", 1))
		}
		// The first source, vendor.hip, is the same for all and goes outside.
		namespaces.WriteString(strings.Join(part.Sources[1:], ""))
		fmt.Fprintf(&namespaces, "typedef %s PartArgs;\n", part.ArgsType)
		fmt.Fprintf(&namespaces, "DEVICE void run(const PartArgs& args) { CALL%d(args); }\n", i)
		for _, d := range part.Defines {
			fmt.Fprintf(&namespaces, "#undef %s\n", d[:strings.Index(d, "=")])
		}
		namespaces.WriteString("}\n")
		fmt.Fprintf(&fields, "  part%d::PartArgs args%[1]d;\n  int64 blocks%[1]d;\n", i)
		fmt.Fprintf(&calls, "  if (blockIdx.x < merged.blocks%d) part%[1]d::run(merged.args%[1]d);\n", i)

		names = append(names, part.Name)
		merged.Defines = append(merged.Defines, define(fmt.Sprint("CALL", i), part.Call()))
		merged.ArgsSize += part.ArgsSize + 8
		merged.SharedBytes = max(merged.SharedBytes, part.SharedBytes)
		merged.Residents = part.Residents
		merged.Headerless = merged.Headerless && part.Headerless
	}
	merged.Name = strings.Join(names, "_")
	isReal := func(d string) bool { return strings.HasPrefix(d, "REAL=") }
	merged.Defines = append(merged.Defines, parts[0].Defines[slices.IndexFunc(parts[0].Defines, isReal)])
	merged.Sources = []string{
		parts[0].Sources[0], namespaces.String(),
		fmt.Sprintf("struct MergedArgs {\n%s};\n", &fields),
		fmt.Sprintf("DEVICE void %s(const MergedArgs& merged) {\n%s}\n", merged.Name, &calls),
	}
	return merged
}
