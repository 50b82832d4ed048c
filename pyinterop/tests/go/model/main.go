// Command model writes a value of Go's own types to the file that it is given,
// for a Ray task to read.
package main

import (
	"log"
	"os"

	"github.com/offband-format/offband"
)

type model struct {
	Name    string    `offband:"name"`
	Labels  []string  `offband:"labels"`
	Weights []float32 `offband:"weights"`
}

func main() {
	m := model{Name: "written by Go", Labels: []string{"cat", "dog"}, Weights: make([]float32, 1<<20)}
	for i := range m.Weights {
		m.Weights[i] = float32(i)
	}
	if err := offband.WriteFile(os.Args[1], m); err != nil {
		log.Fatal(err)
	}
}
