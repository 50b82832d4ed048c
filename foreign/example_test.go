package foreign_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/offband-format/offband/foreign"
	"github.com/offband-format/offband/tensor"
)

func ExampleOpen() {
	f, err := foreign.Open("testdata/checkpoint.pt")
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()

	t, err := f.Root().Get("transposed").Tensor() // a view of the file
	if err != nil {
		log.Fatal(err)
	}
	xs, err := tensor.Values[float32](t)
	fmt.Println(f.Format(), t.Shape(), xs, err)
	// Output: torch [3 2] [0 3 1 4 2 5] <nil>
}

func ExampleFile_Globals() {
	f, err := foreign.Parse([]byte("cos\nsystem\n(Vecho hello\ntR."))
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()

	fmt.Println(f.Globals(), f.Root().Name())
	// Output: [os.system] pickle:os.system
}

func ExampleWriteFile() {
	f, err := foreign.Open("testdata/deflated.npz")
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)

	fmt.Println(foreign.WriteFile(filepath.Join(folder, "model.safetensors"), f.Root()))
	// Output: <nil>
}
