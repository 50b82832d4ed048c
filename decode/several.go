package decode

import (
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/option"
	"github.com/offband-format/offband/value"
)

// several reports whether opts has option.Several, and returns the options for each blob.
func several(opts []Option) ([]Option, bool) {
	if len(opts) == 0 || !(option.Set{}).With(opts).Several {
		return opts, false
	}
	return append(slices.Clip(opts), option.Several(false)), true
}

func parseAll(data []byte, opts []Option) Value {
	src := new(source)
	src.configure(opts)
	src.inputSize = int64(len(data))
	var roots []any
	for i, blob := range blobs(data, src.owner) {
		root := Parse(blob, opts...)
		if len(blob) == len(data) {
			return root
		}
		if root.err != nil {
			return Value{err: fmt.Errorf("blob %d: %w", i, root.err)}
		}
		roots = append(roots, embedded{&root})
	}
	return Value{src: src}.move(func(r *reader) error { return r.pushItems(format.Array, len(roots), roots) })
}

func verifyAll(data []byte, opts []Option) error {
	var src source
	src.configure(opts)
	var repeat error
	for i, blob := range blobs(data, src.owner) {
		err := Verify(blob, opts...)
		if len(blob) < len(data) {
			err = value.Path{i}.Wrap(err)
		}
		if err != nil && !isRepeat(err) {
			return err
		}
		if repeat == nil {
			repeat = err
		}
	}
	return repeat
}

// blobs cuts data wherever a blob ends and another starts. What is wrong with a
// part is for its reader to say.
func blobs(data []byte, owner mem.Owner) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for i := range math.MaxInt {
			size := len(data)
			_ = mem.Guard(owner, func() error {
				h, err := format.ParseHeader(data)
				if err == nil && h.Size < int64(size) && format.StartsBlob(data[h.Size:]) {
					size = int(h.Size)
				}
				return nil
			})
			if !yield(i, data[:size:size]) || size == len(data) {
				return
			}
			data = data[size:]
		}
	}
}

// An embedded is an item that is the root of a blob of its own. Its token is nil,
// with the embedded as its origin.
type embedded struct{ root *Value }

// readInto reads the blob as part of r's call.
func (e embedded) readInto(r *reader, target any) error {
	return r.lend(*e.root, func(root Value) error { return root.Unmarshal(target) })
}
