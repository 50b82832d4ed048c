package offband_test

import (
	"errors"
	"fmt"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/tensor"
)

type Layer struct {
	Weight *tensor.Tensor `offband:"weight"`
}

func init() { offband.Register[Layer]("example.Layer") }

// A program that reads what strangers send sets limits, and tells its errors apart.
func Example_careful() {
	weight, _ := tensor.New([]float32{1, 2, 3, 4}, 2, 2)
	blob, _ := offband.Marshal(map[string]any{"layers": []any{Layer{weight}}, "step": 300}, offband.Checksums(true))

	read := func(blob []byte, target any, depth int) {
		err := offband.Unmarshal(blob, target, offband.WithLimits(offband.Limits{Depth: depth}))
		at, _ := errors.AsType[*offband.PathError](err)
		switch {
		case errors.Is(err, offband.ErrTruncated), errors.Is(err, offband.ErrCorrupt):
			fmt.Println("damaged")
		case errors.Is(err, offband.ErrLimit):
			fmt.Println("too much")
		case errors.Is(err, offband.ErrMismatch) && at != nil:
			fmt.Println("not what we expect at", at.Path)
		case err != nil:
			fmt.Println(err)
		}
	}
	var model struct{ Layers []any }
	read(blob, &model, 8)
	fmt.Println(model.Layers[0].(Layer).Weight.Shape())
	read(blob[:100], &model, 8)
	read(blob, &model, 1)
	read(blob, new(struct{ Step int8 }), 8)
	// Output:
	// [2 2]
	// damaged
	// too much
	// not what we expect at $.step
}
