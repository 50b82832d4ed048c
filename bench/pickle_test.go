package bench

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/pickle5"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// pickled returns CPython's protocol 5 pickle of a workload, and its length there.
func pickled(b *testing.B, workload string) (data []byte, items int) {
	python := exec.Command(cmp.Or(os.Getenv("OFFBAND_PYTHON"), "../.venv/bin/python"), "-m", "suites.pickles", workload)
	python.Stderr = os.Stderr
	out, err := python.Output()
	require.NoError(b, err)
	count, data, _ := bytes.Cut(out, []byte("\n"))
	return data, must(strconv.Atoi(string(count)))
}

// numpyPart is the least that gopickle needs for an array: it keeps the arguments.
type numpyPart []any

func (*numpyPart) Call(args ...any) (any, error) { return new(numpyPart(args)), nil }
func (*numpyPart) PySetState(any) error          { return nil }

// whole returns how many items a workload has, or -1 if its last is not there.
func whole(x any) int {
	var n int
	var last any
	switch x := x.(type) {
	case []any:
		n, last = len(x), x[len(x)-1]
	case value.Dict:
		n, last = len(x), x[len(x)-1].Value
	case *types.List:
		n, last = x.Len(), x.Get(x.Len()-1)
	case *types.Dict:
		n, last = x.Len(), (*x)[x.Len()-1].Value
	}
	if array, ok := last.(*tensor.Tensor); last == nil || ok && array.Len() == 0 {
		return -1
	}
	return n
}

func BenchmarkReadPickle(b *testing.B) {
	for _, workload := range []string{"records", "strings", "dict-of-sets", "floats", "weights-dict", "tiny-arrays"} {
		b.Run(workload, func(b *testing.B) {
			data, items := pickled(b, workload)
			b.Run("offband", func(b *testing.B) {
				for b.Loop() {
					var x any
					if err := pickle5.Unmarshal(data, &x); err != nil || whole(x) != items {
						b.Fatal(err, whole(x))
					}
				}
			})
			b.Run("gopickle", func(b *testing.B) {
				for b.Loop() {
					u := pickle.NewUnpickler(bytes.NewReader(data))
					u.FindClass = func(_, _ string) (any, error) { return new(numpyPart), nil }
					if x, err := u.Load(); err != nil || whole(x) != items {
						b.Fatal(err, whole(x))
					}
				}
			})
		})
	}
}
