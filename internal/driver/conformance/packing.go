package conformance

import (
	"bytes"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

// executeBothWays is execute. If the plan packs its filter, it runs again with the filter packed, checks
// that a deterministic solver gives the same bits, and returns that second result.
func executeBothWays[T conv.Float](s subject, data conv.Tensors[T]) ([]T, error) {
	plain, err := execute(s, data)
	packer, ok := s.plan.(driver.Packer)
	if err != nil || !ok || packer.PackedBytes() == 0 {
		return plain, err
	}
	packed, err := pack(s, packer, driver.Bytes(data.W))
	if err != nil {
		return nil, errors.Wrap(err, "packing the filter")
	}
	got, err := executePacked(s, data, packed)
	if err == nil && s.deterministic && !bytes.Equal(driver.Bytes(plain), driver.Bytes(got)) {
		err = errors.New("the result has other bits")
	}
	return got, errors.Wrap(err, "with a packed filter")
}

// pack returns a packed filter, with poison wherever Pack writes nothing.
func pack(s subject, packer driver.Packer, filter []byte) ([]byte, error) {
	r, err := newHarness(s.device)
	if err != nil {
		return nil, err
	}
	defer r.close()

	packed := poisoned(packer.PackedBytes())
	w := r.operand(conv.W.String(), filter, s.problem.Type)
	result := r.add(&guarded{name: "the packed filter", start: guardBytes, writable: true}, packed)
	return packed, r.run(func() error { return packer.Pack(r.stream, w.Buffer, result.Buffer) }, result, packed)
}
