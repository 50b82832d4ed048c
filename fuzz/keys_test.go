package fuzz

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/encode"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/pickle5"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func TestAnythingUnderANameIsAKey(t *testing.T) {
	var keys value.Set
	for _, x := range []any{
		[]any{"a"}, value.Tuple{"a"}, value.Set{"a"}, value.Tuple{[]any{"a"}}, value.Dict{}, value.OrderedDict{}, Must(tensor.New([]int8{1})),
	} {
		keys = append(keys, value.Named{Name: "n", Value: x})
	}
	checkRewrite(t, keys)
}

// Python tells such objects apart by identity, which a blob does not keep.
func TestKeysThatWouldMergeAreNotWritten(t *testing.T) {
	twins := Must(pickle5.Parse([]byte("\x80\x04\x8f(cm\nC\n)\x81cm\nC\n)\x81\x90.")))
	require.Equal(t, 2, Must(twins.Len()))
	_, err := encode.Marshal(twins)
	require.ErrorContains(t, err, "keys that are equal")
}
