package matrix_test

import (
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/tensor/matrix"
)

func Example() {
	t, err := tensor.New([]float64{1, 2, 3, 4}, 2, 2)
	if err != nil {
		log.Fatal(err)
	}
	m, err := matrix.View(t)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mat.Trace(m))
	// Output: 5
}

func grid() *mat.Dense { return mat.NewDense(3, 3, []float64{1, 2, 3, 4, 5, 6, 7, 8, 9}) }

func TestViewsShareMemory(t *testing.T) {
	m := grid()
	for _, part := range []mat.Matrix{m, m.T(), m.Slice(1, 3, 1, 3), m.Slice(1, 3, 0, 2).T(), m.Slice(0, 3, 1, 2), m.Slice(1, 2, 0, 3)} {
		x, err := matrix.From(part)
		require.NoError(t, err)
		view, err := matrix.View(x)
		require.NoError(t, err)
		m.Set(1, 1, m.At(1, 1)+1)
		assert.True(t, mat.Equal(part, view))
	}
}

func TestWhatGonumCannotViewIsCopied(t *testing.T) {
	ints, _ := tensor.New([]int8{9, 8, 7, 6, 5, 4, 3, 2, 1}, 3, 3)
	floats, _ := matrix.From(grid())
	reversed, _ := floats.Slice(0, 2, -1, -1)
	for x, corner := range map[*tensor.Tensor]float64{ints: 9, reversed: 7} {
		_, err := matrix.View(x)
		assert.ErrorContains(t, err, "matrix.Dense makes a copy")
		m, err := matrix.Dense(x)
		require.NoError(t, err)
		assert.Equal(t, corner, m.At(0, 0))
	}
	_, err := matrix.Vector(ints)
	assert.ErrorContains(t, err, "not 1-dimensional")
	empty, _ := tensor.New([]float64{}, 0, 3)
	_, err = matrix.View(empty)
	assert.ErrorContains(t, err, "no matrix of shape [0 3]")
}

func TestMatricesAsFields(t *testing.T) {
	type model struct {
		Weights, Empty, Missing *mat.Dense
		Bias                    *mat.VecDense
		Flipped, Diagonal, None mat.Matrix
	}
	in := model{
		Weights: grid(), Empty: new(mat.Dense), Bias: grid().ColView(1).(*mat.VecDense),
		Flipped: grid().T(), Diagonal: mat.NewDiagDense(2, []float64{1, 2}),
	}
	data, err := offband.Marshal(in)
	require.NoError(t, err)
	var out model
	require.NoError(t, offband.Unmarshal(data, &out))
	clear(data)
	assert.Equal(t, model{
		Weights: grid(), Empty: new(mat.Dense), Bias: mat.NewVecDense(3, []float64{2, 5, 8}),
		Flipped: mat.DenseCopyOf(grid().T()), Diagonal: mat.NewDense(2, 2, []float64{1, 0, 0, 2}),
	}, out)
}
