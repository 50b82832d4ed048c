package encode_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/tensor"
)

func ExampleWriter() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "index.ofb")

	w, err := encode.Create(path)
	if err != nil {
		log.Fatal(err)
	}
	defer w.Close()
	t, err := w.Reserve("vectors", tensor.DTypeOf[float32](), 1000, 128)
	if err != nil {
		log.Fatal(err)
	}
	vectors, _ := tensor.View[float32](t)
	vectors[999*128] = 0.5 // straight into the file
	if err := w.Commit(); err != nil {
		log.Fatal(err)
	}

	f, _ := decode.Open(path)
	defer f.Close()
	fmt.Println(f.Root().Get("vectors", 999, 0).Float())
	// Output: 0.5 <nil>
}

func ExamplePlan_Frames() {
	weights := []float64{1, 2, 3}
	plan, _ := encode.New(map[string]any{"weights": weights})
	blob, buffers, _ := plan.Frames()

	weights[0] = 9 // the buffer is the slice itself
	fmt.Println(decode.Parse(blob, decode.Buffers(buffers...)).Get("weights", 0).Float())
	// Output: 9 <nil>
}

func ExamplePlan_Into() {
	plan, err := encode.New([]string{"a", "b"})
	if err != nil {
		log.Fatal(err)
	}
	room := make([]byte, plan.Size()) // or shared memory, or a buffer that is used again
	if err := plan.Into(room); err != nil {
		log.Fatal(err)
	}
	fmt.Println(decode.Parse(room).Any())
	// Output: [a b] <nil>
}
