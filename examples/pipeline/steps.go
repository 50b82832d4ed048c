package main

import (
	"math"
	"slices"
)

// A step maps a row of width features to another row.
type step interface {
	width() int
	apply(x []float64) []float64
}

type scaler struct {
	Features int       `offband:"n_features_in_"`
	WithMean bool      `offband:"with_mean"`
	Mean     []float64 `offband:"mean_"`
	Scale    []float64 `offband:"scale_"` // None without with_std
}

func (s *scaler) width() int { return s.Features }

func (s *scaler) apply(x []float64) []float64 {
	for i := range x {
		if s.WithMean {
			x[i] -= s.Mean[i]
		}
		if s.Scale != nil {
			x[i] /= s.Scale[i]
		}
	}
	return x
}

type pca struct {
	Mean       []float64   `offband:"mean_"`
	Components [][]float64 `offband:"components_"`
	Variance   []float64   `offband:"explained_variance_"`
	Whiten     bool        `offband:"whiten"`
}

func (p *pca) width() int { return len(p.Mean) }

func (p *pca) apply(x []float64) []float64 {
	for i := range x {
		x[i] -= p.Mean[i]
	}
	y := multiply(p.Components, x)
	for i := 0; p.Whiten && i < len(y); i++ {
		y[i] /= math.Sqrt(p.Variance[i])
	}
	return y
}

type logistic struct {
	Features int `offband:"n_features_in_"`
	// Coef is often in Fortran order in the file; its rows come out right all the same.
	Coef      [][]float64 `offband:"coef_"`
	Intercept []float64   `offband:"intercept_"`
	Classes   []any       `offband:"classes_"`
}

func (l *logistic) width() int { return l.Features }

// apply returns the probability of each class.
func (l *logistic) apply(x []float64) []float64 {
	y := multiply(l.Coef, x)
	for i := range y {
		y[i] += l.Intercept[i]
	}
	if len(y) == 1 { // two classes have one score
		y = []float64{0, y[0]}
	}
	top, sum := slices.Max(y), 0.0
	for i := range y {
		y[i] = math.Exp(y[i] - top)
		sum += y[i]
	}
	for i := range y {
		y[i] /= sum
	}
	return y
}

func multiply(matrix [][]float64, x []float64) []float64 {
	y := make([]float64, len(matrix))
	for i, row := range matrix {
		for j, weight := range row {
			y[i] += weight * x[j]
		}
	}
	return y
}
