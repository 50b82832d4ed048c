// Command pipeline scores rows with a scikit-learn pipeline that joblib saved,
// and prints each row's class and its probability. train.py makes both files.
//
//	go run . model.joblib rows.npy
//
// No Python runs. Each estimator is an inert object whose fitted attributes map
// to a struct, and steps.go holds the arithmetic.
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"github.com/offband-format/offband/foreign"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: pipeline MODEL ROWS")
	}
	if err := score(os.Stdout, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func score(w io.Writer, modelPath, rowsPath string) error {
	steps, classes, err := loadModel(modelPath)
	if err != nil {
		return err
	}
	f, err := foreign.Open(rowsPath)
	if err != nil {
		return err
	}
	defer f.Close()
	var rows [][]float64 // whatever the array's dtype and order
	if err := f.Root().Unmarshal(&rows); err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for i, x := range rows {
		for _, s := range steps {
			if len(x) != s.width() {
				return fmt.Errorf("row %d has %d features where the model wants %d", i, len(x), s.width())
			}
			x = s.apply(x)
		}
		best := slices.Index(x, slices.Max(x))
		if best < 0 {
			return fmt.Errorf("row %d holds a NaN or an infinity", i)
		}
		fmt.Fprintf(out, "%v\t%.6f\n", classes[best], x[best])
	}
	return out.Flush()
}

// loadModel returns plain Go values, which outlive the file.
func loadModel(path string) (steps []step, classes []any, err error) {
	f, err := foreign.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	for _, pair := range f.Root().Get("steps").Items() {
		estimator := pair.Get(1) // of (name, estimator)
		if err := estimator.Err(); err != nil {
			return nil, nil, err
		}
		var s step
		switch estimator.Name() {
		case "pickle:sklearn.preprocessing._data.StandardScaler":
			s = new(scaler)
		case "pickle:sklearn.decomposition._pca.PCA":
			s = new(pca)
		case "pickle:sklearn.linear_model._logistic.LogisticRegression":
			s = new(logistic)
		default:
			return nil, nil, fmt.Errorf("at %s: this example cannot score %q", estimator.Path(), estimator.Name())
		}
		if err := estimator.Unmarshal(s); err != nil {
			return nil, nil, err
		}
		if last, ok := s.(*logistic); ok {
			return append(steps, s), last.Classes, nil
		}
		steps = append(steps, s)
	}
	return nil, nil, fmt.Errorf("%s is not a pipeline that ends in a LogisticRegression", path)
}
