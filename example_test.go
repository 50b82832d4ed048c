package offband_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/tensor"
)

func Example() {
	type Request struct {
		Model string    `offband:"model"`
		Input []float32 `offband:"input"` // a numpy array in Python
	}
	blob, err := offband.Marshal(Request{"resnet", []float32{1, 2, 3}})
	if err != nil {
		log.Fatal(err)
	}
	var request Request
	if err := offband.Unmarshal(blob, &request); err != nil {
		log.Fatal(err)
	}
	fmt.Println(request)
	// Output: {resnet [1 2 3]}
}

func ExampleOpen() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "model.ofb")
	weight, _ := tensor.New([]float32{1, 2, 3, 4}, 2, 2)
	if err := offband.WriteFile(path, map[string]any{"layers": []any{map[string]any{"weight": weight}}}); err != nil {
		log.Fatal(err)
	}

	f, err := offband.Open(path)
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	t, err := f.Root().Get("layers", 0, "weight").Tensor()
	if err != nil {
		log.Fatal(err)
	}
	xs, err := tensor.View[float32](t) // the file's own pages
	fmt.Println(t.Shape(), xs, err)
	fmt.Println(f.Root().Get("layers", 3, "weight").Err())
	// Output:
	// [2 2] [1 2 3 4] <nil>
	// at $.layers[3]: not found: the length is 1
}
