package engine

import (
	"fmt"
	"strings"

	"github.com/findconv/findconv/internal/expr"
)

func (l Location) String() string {
	name := [...]string{"random", "in", "out", "temporary", "kept"}[l.Space]
	if l.Space == Input || l.Space == Output {
		name += fmt.Sprint(l.Index)
	}
	return fmt.Sprintf("%s[%d:%d]", name, l.Offset, l.Offset+l.Size)
}

func (p *Program) String() string {
	var text strings.Builder
	for i, s := range p.Steps {
		if i < p.Setup {
			text.WriteString("once: ")
		}
		text.WriteString(StepListing(s.Outputs, s.Work, s.Inputs))
	}
	fmt.Fprintf(&text, "%d temporary bytes, %d kept\n", p.TemporaryBytes, p.KeptBytes)
	return text.String()
}

// StepListing describes a step for a debug log, in lines that each end with a newline.
// An expression's code follows it, indented.
func StepListing[Operand fmt.Stringer](outputs []Operand, work Work, inputs []Operand) string {
	e, isExpression := work.(*Expression)
	if !isExpression {
		return fmt.Sprintf("%v = %v of %v\n", outputs, work, inputs)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%v = expression %v%v\n", outputs, e.Type, e.Shape)
	for i, in := range e.Code {
		fmt.Fprintf(&text, "    r%d = ", i)
		switch {
		case in.Op == expr.Load && e.Inputs[in.Index].Random:
			fmt.Fprint(&text, "random")
		case in.Op == expr.Load:
			fmt.Fprint(&text, inputs[in.Index], " ", describeView(e.Inputs[in.Index].View))
		case in.Op == expr.Const:
			fmt.Fprint(&text, in.Value)
		case in.Op == expr.Scalar:
			fmt.Fprint(&text, "scalar ", in.Index)
		default:
			fmt.Fprint(&text, in.Op)
			for _, arg := range in.Args[:in.Op.Arity()] {
				fmt.Fprintf(&text, " r%d", arg)
			}
		}
		text.WriteByte('\n')
	}
	for i, out := range e.Outputs {
		value := strings.TrimSpace(fmt.Sprintf("%v r%d", out.Reduction, out.Value))
		fmt.Fprintf(&text, "    %v %s = %s\n", outputs[i], describeView(out.View), value)
	}
	return text.String()
}

func describeView(v expr.View) string {
	if v.Offset == 0 {
		return fmt.Sprint("by strides ", v.Strides)
	}
	return fmt.Sprint("from element ", v.Offset, " by strides ", v.Strides)
}
