package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/pkg/errors"
)

// LatestOpset is the newest version of ONNX's operators whose rules are known here.
const LatestOpset = 26

// ErrUnsupported means that a model is sound, but uses what this package does not have.
var ErrUnsupported = errors.New("not supported")

// Check sorts a model's nodes so that each follows its inputs, and drops those that no output needs.
// It returns an error if the graph is unsound, or else one that lists all that is not supported.
func Check(m *file.Model) error {
	c := &checker{unsupported: map[string]int{}}
	scope := map[string]bool{}
	for _, in := range m.Graph.Inputs {
		scope[in.Name] = true
	}
	if len(m.Graph.Outputs) == 0 {
		return errors.New("the graph has no outputs")
	}
	if err := c.check(m.Graph, scope); err != nil {
		return err
	}

	var list []string
	if m.Opset > LatestOpset {
		list = append(list, fmt.Sprintf("opset %d (the latest known is %d)", m.Opset, LatestOpset))
	}
	for _, op := range slices.Sorted(maps.Keys(c.unsupported)) {
		list = append(list, fmt.Sprintf("%s (%d×)", op, c.unsupported[op]))
	}
	for _, info := range slices.Concat(m.Graph.Inputs, m.Graph.Outputs) {
		if !info.Type.Supported() {
			list = append(list, fmt.Sprintf("%q, which is %v", info.Name, info.Type))
		}
	}
	if len(list) > 0 {
		return errors.Wrap(ErrUnsupported, strings.Join(list, ", "))
	}
	return nil
}

type checker struct{ unsupported map[string]int }

// check is given the names that a graph can see, each with whether it depends on the inputs' elements.
func (c *checker) check(g *file.Graph, onData map[string]bool) error {
	for _, t := range g.Initializers {
		onData[t.Name] = false
	}
	if err := sortNodes(g, onData); err != nil {
		return err
	}
	for _, n := range g.Nodes {
		depends := slices.ContainsFunc(reads(n), func(name string) bool { return onData[name] })
		switch {
		case n.Domain != "" && n.Domain != "ai.onnx":
			c.unsupported[fmt.Sprintf("%q", n.Domain+"."+n.Op)]++
		case operators[n.Op] == nil:
			c.unsupported[strings.Trim(fmt.Sprintf("%q", n.Op), `"`)]++
		case n.Op == "If" && len(n.Inputs) > 0 && onData[n.Inputs[0]]:
			c.unsupported["If on data"]++
		case n.Op == "If":
			if err := c.checkBranches(n, onData); err != nil {
				return errors.WithMessage(err, Describe(n))
			}
		}
		for _, name := range n.Outputs {
			onData[name] = depends && n.Op != "Shape" && n.Op != "Size"
		}
	}
	return nil
}

func (c *checker) checkBranches(n *file.Node, onData map[string]bool) error {
	for _, a := range n.Attributes {
		if a.Graph == nil {
			continue
		}
		inner := map[string]bool{}
		for _, name := range freeNames(a.Graph) {
			inner[name] = onData[name]
		}
		if err := c.check(a.Graph, inner); err != nil {
			return err
		}
	}
	return nil
}

// reads lists a node's inputs, and the names that its own graphs take from outside.
func reads(n *file.Node) []string {
	names := slices.DeleteFunc(slices.Clone(n.Inputs), func(name string) bool { return name == "" })
	for _, key := range slices.Sorted(maps.Keys(n.Attributes)) {
		if g := n.Attributes[key].Graph; g != nil {
			names = append(names, freeNames(g)...)
		}
	}
	return names
}

func freeNames(g *file.Graph) (names []string) {
	own := map[string]bool{}
	for _, in := range g.Inputs {
		own[in.Name] = true
	}
	for _, t := range g.Initializers {
		own[t.Name] = true
	}
	for _, n := range g.Nodes {
		names = append(names, reads(n)...)
		for _, name := range n.Outputs {
			own[name] = true
		}
	}
	for _, out := range g.Outputs {
		names = append(names, out.Name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return own[name] })
}

// sortNodes keeps the file's order where that is sound.
func sortNodes(g *file.Graph, given map[string]bool) error {
	producers := map[string]*file.Node{}
	for _, n := range g.Nodes {
		for _, name := range n.Outputs {
			if _, isGiven := given[name]; name != "" && (isGiven || producers[name] != nil) {
				return errors.Errorf("%s gives %q, which has a value already", Describe(n), name)
			}
			producers[name] = n
		}
	}

	// The walk keeps a stack of its own, since a chain of nodes may be very long.
	type visit struct {
		node    *file.Node
		pending []string
	}
	const unseen, open, done = 0, 1, 2
	var sorted []*file.Node
	var state map[*file.Node]int
	walk := func(names []string) error {
		for stack := []visit{{pending: names}}; len(stack) > 0; {
			top := &stack[len(stack)-1]
			if len(top.pending) == 0 {
				if stack = stack[:len(stack)-1]; top.node != nil {
					state[top.node], sorted = done, append(sorted, top.node)
				}
				continue
			}
			name := top.pending[0]
			top.pending = top.pending[1:]
			_, isGiven := given[name]
			switch n := producers[name]; {
			case isGiven || state[n] == done:
			case n == nil || name == "":
				return errors.Errorf("nothing gives a value to %q", name)
			case state[n] == open:
				return errors.Errorf("the graph has a cycle through %s", Describe(n))
			default:
				state[n], stack = open, append(stack, visit{n, reads(n)})
			}
		}
		return nil
	}

	var outputs []string
	for _, out := range g.Outputs {
		outputs = append(outputs, out.Name)
	}
	state = map[*file.Node]int{}
	if err := walk(outputs); err != nil {
		return err
	}
	var inOrder []string
	for _, n := range g.Nodes {
		if state[n] != unseen {
			named := slices.IndexFunc(n.Outputs, func(name string) bool { return name != "" })
			inOrder = append(inOrder, n.Outputs[named])
		}
	}
	state, sorted = map[*file.Node]int{}, nil
	err := walk(inOrder)
	g.Nodes = sorted
	return err
}
