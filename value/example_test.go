package value_test

import (
	"fmt"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/value"
)

// A Dict keeps its order and takes keys that a Go map cannot.
func ExampleDict() {
	blob, _ := offband.Marshal(value.Dict{{Key: value.Tuple{0, 1}, Value: "edge"}, {Key: "name", Value: "graph"}})
	var d value.Dict
	if err := offband.Unmarshal(blob, &d); err != nil {
		panic(err)
	}
	name, _ := d.Get("name")
	fmt.Printf("%T %v\n", d[0].Key, name)
	// Output: value.Tuple graph
}

type Point struct{ X, Y int }

func init() { value.Register[Point]("example.Point") }

// A name that is not registered comes back inert.
func ExampleRegister() {
	blob, _ := offband.Marshal([]any{Point{1, 2}, value.Named{Name: "example.Colour", Value: "red"}})
	var items []any
	if err := offband.Unmarshal(blob, &items); err != nil {
		panic(err)
	}
	fmt.Printf("%+v\n", items)
	// Output: [{X:1 Y:2} {Name:example.Colour Value:red}]
}
