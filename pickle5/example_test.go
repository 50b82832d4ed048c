package pickle5_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/offband-format/offband/pickle5"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/tensor"
)

func ExampleUnmarshal() {
	// pickle.dumps(Model(name="tiny", layers=[4, 2])), for a class that Go does not know.
	data := []byte("\x80\x05\x8c\x03app\x8c\x05Model\x93)\x81}(\x8c\x04name\x8c\x04tiny\x8c\x06layers](K\x04K\x02eub.")
	var model struct {
		Name   string
		Layers []int
	}
	if err := pickle5.Unmarshal(data, &model); err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Name, model.Layers)
	// Output: tiny [4 2]
}

func ExampleMarshal_outOfBand() {
	weights := []float32{1, 2, 3}
	var buffers [][]byte
	data, err := pickle5.Marshal(map[string]any{"w": weights}, pickle5.BufferCallback(func(b []byte) { buffers = append(buffers, b) }))
	if err != nil {
		log.Fatal(err)
	}

	var got struct{ W *tensor.Tensor }
	if err := pickle5.Unmarshal(data, &got, pickle5.Buffers(buffers...)); err != nil {
		log.Fatal(err)
	}
	view, err := tensor.View[float32](got.W)
	fmt.Println(view, &view[0] == &weights[0], err)
	// Output: [1 2 3] true <nil>
}

func ExampleHandlers() {
	fraction := &vm.Handler{Call: func(_ *vm.Machine, o *vm.Object) (any, error) {
		if len(o.Args) != 2 {
			return nil, errors.New("want two arguments")
		}
		return fmt.Sprintf("%d/%d", o.Args...), nil
	}}
	find := func(g *vm.Global) *vm.Handler {
		if g.Is("fractions", "Fraction") {
			return fraction
		}
		return nil
	}
	result, err := pickle5.Load([]byte("cfractions\nFraction\nK\x01K\x03\x86R."), pickle5.Handlers(find))
	fmt.Println(result.Value, result.Globals, err)
	// Output: 1/3 [fractions.Fraction] <nil>
}
