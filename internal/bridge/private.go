package bridge

import (
	"reflect"
	"unsafe"

	"gorgonia.org/gorgonia"
)

// Gorgonia exports few of its ops, and none of their settings, so they are read by reflection,
// here alone. A user may build with another version of it, so every read may fail.

// Field returns a pointer to a field of a struct, or of the struct that a pointer points to, if it has
// the type T or one defined as T. A path of several names leads through nested structs, pointers and interfaces.
// Where a struct is held by value, the pointer is to a copy.
func Field[T any](of any, path ...string) (*T, bool) {
	v := reflect.ValueOf(of)
	for _, name := range path {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return nil, false
		}
		if !v.CanAddr() {
			held := reflect.New(v.Type()).Elem()
			held.Set(v)
			v = held
		}
		v = v.FieldByName(name)
		if !v.IsValid() {
			return nil, false
		}
		v = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem() // which lifts the ban on unexported fields
	}
	want := reflect.TypeFor[*T]()
	if !v.CanAddr() || !v.Addr().CanConvert(want) {
		return nil, false
	}
	return v.Addr().Convert(want).Interface().(*T), true
}

// nodeField returns a quick reader of a field of nodes, which gives nil if they have no such field.
func nodeField[T any](name string) func(*gorgonia.Node) *T {
	field, ok := reflect.TypeFor[gorgonia.Node]().FieldByName(name)
	if !ok || field.Type != reflect.TypeFor[T]() {
		return func(*gorgonia.Node) *T { return nil }
	}
	return func(n *gorgonia.Node) *T { return (*T)(unsafe.Add(unsafe.Pointer(n), field.Offset)) }
}

var (
	childrenOf = nodeField[gorgonia.Nodes]("children")
	groupOf    = nodeField[string]("group")
	boundTo    = nodeField[gorgonia.Value]("boundTo")
)

// Children returns a node's children in order, which the caller must not change.
func Children(n *gorgonia.Node) (children gorgonia.Nodes) {
	if field := childrenOf(n); field != nil { // the graph's own look-up takes as long as the graph is large
		return *field
	}
	if n.Graph() != nil {
		for all := n.Graph().From(n.ID()); all.Next(); {
			children = append(children, all.Node().(*gorgonia.Node))
		}
	}
	return children
}

// IsUnreadGradient reports whether a node that nothing reads was built by Backpropagate for
// an input whose gradient nobody asked for.
func IsUnreadGradient(n *gorgonia.Node) bool {
	if o, ok := n.Op().(*Op); ok && o.gradientOf != nil {
		return o.Unread()
	}
	group := groupOf(n)
	return group != nil && (*group == gradientGroup || *group == strayGroup) && len(n.DerivOf()) == 0
}

// A node's group is a label for drawings of the graph, which also tells why the node was built.
const (
	gradientGroup = "gradients"
	strayGroup    = "undifferentiated nodes"
	wantedGroup   = "op.Gradients" // ours
)

// IsWanted reports whether a node was given to Differentiate or returned by it. Such a node
// counts as a result of its graph, though other gradients may read it.
func IsWanted(n *gorgonia.Node) bool {
	group := groupOf(n)
	return group != nil && *group == wantedGroup
}

func setGroup(n *gorgonia.Node, name string) {
	if group := groupOf(n); group != nil && len(Children(n)) > 0 {
		*group = name
	}
}

// Bind gives any node a value, or with nil takes it away, and keeps its dual value's gradient if it has one.
// Unlike Gorgonia's own unbinding, it does not recycle the old value, which a user may still hold.
func Bind(n *gorgonia.Node, v gorgonia.Value) {
	field := boundTo(n)
	switch {
	case field != nil && (v == nil || !HasDual(n)):
		*field = v
	case field != nil:
		inner, _ := Field[gorgonia.Value](*field, "Value")
		*inner = v
	case v != nil:
		_ = gorgonia.UnsafeLet(n, v) // refuses only a value of the wrong shape or type
	}
}

// HasDual reports whether a node holds its gradient itself, so that Grad does not look at the gradient's node.
func HasDual(n *gorgonia.Node) bool {
	field := boundTo(n)
	return field == nil || *field != nil && reflect.TypeOf(*field).String() == "*gorgonia.dualValue"
}

// BindGradient gives a bound node a dual value with a gradient.
func BindGradient(n *gorgonia.Node, gradient gorgonia.Value) {
	if field := boundTo(n); field != nil && HasDual(n) {
		if d, ok := Field[gorgonia.Value](*field, "d"); ok {
			*d = gradient
			return
		}
	}
	// WithGrad is stricter about a gradient's type than solvers are, so the value stands in for the gradient at first.
	gorgonia.WithGrad(n.Value())(n)
	if d, ok := Field[gorgonia.Value](n, "boundTo", "d"); ok {
		*d = gradient
	} else {
		gorgonia.WithGrad(gradient)(n)
	}
}
