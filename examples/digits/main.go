// Digits is the Go side of demo.py. It maps a file that Python wrote, works on
// the arrays where they lie, and writes a struct back.
//
//	digits score|sum IN OUT
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/offband-format/offband"
	_ "github.com/offband-format/offband/table" // for the arrow.Table field
	"github.com/offband-format/offband/tensor"
)

type job struct {
	Digits struct {
		Images  *tensor.Tensor // a view of the file
		Samples arrow.Table    // likewise
	}
	Model struct {
		Coef      [][]float64 // a copy, in C order although scikit-learn's is not
		Intercept []float64
		Classes   []int64
	}
}

type scores struct {
	Predicted []int64        `offband:"predicted"`
	Decision  *tensor.Tensor `offband:"decision"`
	Accuracy  float64        `offband:"accuracy"`
}

func score(root offband.Value) (any, error) {
	var in job
	if err := root.Unmarshal(&in); err != nil {
		return nil, err
	}
	pixels, err := tensor.View[float64](in.Digits.Images)
	if err != nil {
		return nil, err
	}
	var out scores
	var decision []float64
	for image := range slices.Chunk(pixels, len(in.Model.Coef[0])) {
		row := slices.Clone(in.Model.Intercept)
		for class, weights := range in.Model.Coef {
			for i, weight := range weights {
				row[class] += weight * image[i]
			}
		}
		decision = append(decision, row...)
		out.Predicted = append(out.Predicted, in.Model.Classes[slices.Index(row, slices.Max(row))])
	}

	var labels []int64
	samples := in.Digits.Samples
	for _, chunk := range samples.Column(samples.Schema().FieldIndices("label")[0]).Data().Chunks() {
		labels = append(labels, chunk.(*array.Int64).Int64Values()...)
	}
	for i, label := range labels {
		if out.Predicted[i] == label {
			out.Accuracy += 1 / float64(len(labels))
		}
	}
	out.Decision, err = tensor.New(decision, len(labels), len(in.Model.Classes))
	return out, err
}

type total struct {
	Sum  float64       `offband:"sum"`
	Open time.Duration `offband:"open"`
	Pass time.Duration `offband:"pass"`
}

func sum(root offband.Value, start time.Time) (any, error) {
	t, err := root.Get("x").Tensor()
	if err != nil {
		return nil, err
	}
	xs, err := tensor.View[float64](t)
	open, sum := time.Since(start), 0.0
	for _, x := range xs {
		sum += x
	}
	return total{sum, open, time.Since(start) - open}, err
}

func run(command, in, out string) error {
	start := time.Now()
	f, err := offband.Open(in)
	if err != nil {
		return err
	}
	defer f.Close()
	var answer any
	switch command {
	case "score":
		answer, err = score(f.Root())
	case "sum":
		answer, err = sum(f.Root(), start)
	default:
		err = fmt.Errorf("unknown command %q", command)
	}
	if err != nil {
		return err
	}
	return offband.WriteFile(out, answer)
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: digits score|sum IN OUT")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}
