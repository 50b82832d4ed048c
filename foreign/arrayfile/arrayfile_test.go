package arrayfile_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/foreign/arrayfile"
	. "github.com/offband-format/offband/internal/testkit"
)

func ExampleOpen() {
	f, err := arrayfile.Open("../testdata/fortran.npy")
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	var rows [][]float64
	err = f.Root().Unmarshal(&rows)
	fmt.Println(rows, err)
	// Output: [[0 1 2] [3 4 5]] <nil>
}

func TestArraysAreReadWithoutArrow(t *testing.T) {
	for _, name := range []string{"fortran.npy", "stored.npz", "deflated.npz", "sparse.npz", "model.safetensors"} {
		f, err := arrayfile.Open("../testdata/" + name)
		require.NoError(t, err)
		require.NoError(t, f.Verify(), name)
		require.NotEmpty(t, Must(f.Root().Any()), name)
		require.NoError(t, f.Close())
		require.ErrorIs(t, f.Root().Unmarshal(new(any)), offband.ErrClosed, name)
	}
}

func TestOtherFormatsNameTheirReader(t *testing.T) {
	for _, name := range []string{"objects.npy", "table.arrow", "table.arrows", "table.pkl", "checkpoint.pt", "legacy.pt", "model.joblib.gzip"} {
		_, err := arrayfile.Open("../testdata/" + name)
		require.ErrorIs(t, err, errors.ErrUnsupported, name)
		require.ErrorContains(t, err, "foreign.Open", name)
	}
}

func TestASecondArrayIsNotPassedOver(t *testing.T) {
	path := filepath.Join(t.TempDir(), "two.npy")
	require.NoError(t, os.WriteFile(path, slices.Repeat(Must(os.ReadFile("../testdata/fortran.npy")), 2), 0o600))
	_, err := arrayfile.Open(path)
	require.ErrorContains(t, err, "several arrays")
}
