package format_test

import (
	"errors"
	"fmt"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/format"
)

func ExampleLimits() {
	blob, _ := offband.Marshal([][][]string{{{"deep"}}})
	var v any
	err := offband.Unmarshal(blob, &v, decode.WithLimits(format.Limits{Depth: 2}))
	fmt.Println(errors.Is(err, format.ErrLimit))
	// Output: true
}

// The header alone says how much of a stream the blob takes.
func ExampleParseHeader() {
	blob, _ := offband.Marshal([]float32{1, 2, 3})
	h, err := format.ParseHeader(blob[:format.HeaderSize])
	fmt.Println(h.Size, h.Buffers, err)
	// Output: 192 1 <nil>
}
