package signature_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/signature"
	"github.com/offband-format/offband/pickle5"
)

func TestTheWrongReaderNamesTheRightOne(t *testing.T) {
	var x any
	for head, what := range map[string]string{
		"PK\x03\x04\x00\x00\b\b":                   "a torch checkpoint, .npz or other zip file",
		"\x93NUMPY\x01\x00":                        "a .npy file",
		"ARROW1\x00\x00":                           "an Arrow file",
		"x^\xed\x9d":                               "a compressed file",
		"\x38\x00\x00\x00\x00\x00\x00\x00{\"w\":{": "a safetensors file",
	} {
		data, says := append([]byte(head), make([]byte, 100)...), "it looks like "+what+", which foreign.Open reads"
		require.ErrorContains(t, offband.Unmarshal(data, &x), says)
		require.ErrorContains(t, pickle5.Unmarshal(data, &x), says)
	}
	require.ErrorContains(t, pickle5.Unmarshal([]byte(format.Magic), &x), "it looks like an offband blob")
	require.Empty(t, signature.Of([]byte("plain text")))
}
