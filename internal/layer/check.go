package layer

import "github.com/pkg/errors"

// Check returns an error if the problem is not one that Problem describes.
func (p Problem) Check() error {
	switch {
	case min(p.N, p.C, p.In[0], p.In[1], p.In[2]) < 1:
		return errors.Errorf("%v: the tensor is empty", p)
	case p.Kind == Draw && !(p.Factor >= 0 && p.Factor <= 1):
		return errors.Errorf("%v: the factor is not a probability", p)
	case p.Kind == MaxPool || p.Kind == MaxPoolGradient:
		return p.checkWindows()
	}
	return nil
}

func (p Problem) checkWindows() error {
	taps := 1
	for axis, window := range p.Window {
		if min(window, p.Stride[axis], p.Out[axis]) < 1 || p.Pad[axis] < 0 {
			return errors.Errorf("%v: a window, stride or output is below 1, or a pad below 0", p)
		}
		if window > MaxWindow/taps {
			return errors.Errorf("%v: the window has more than %d elements", p, MaxWindow)
		}
		if p.Pad[axis] >= window || p.Out[axis]-1 > (p.In[axis]+p.Pad[axis]-1)/p.Stride[axis] {
			return errors.Errorf("%v: a window lies wholly in the padding", p)
		}
		taps *= window
	}
	return nil
}
