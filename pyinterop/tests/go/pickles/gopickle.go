package main

import (
	"bytes"
	"fmt"
	"math/big"
	"strings"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"

	"github.com/offband-format/offband/value"
)

// compare returns the outlines that we and gopickle read, on two lines, or
// nothing if gopickle cannot read the pickle.
func compare(data []byte, ours any) (lines []byte, _ error) {
	defer func() { _ = recover() }() // It panics on some valid pickles.
	unpickler := pickle.NewUnpickler(bytes.NewReader(data))
	theirs, err := unpickler.Load()
	if err != nil {
		return nil, nil //nolint:nilerr // there is nothing to compare
	}
	return []byte(outline(ours) + "\n" + outline(theirs)), nil
}

// outline spells the nesting and the numbers. gopickle leaves escapes in strings
// undecoded, and its sets have no order.
func outline(x any) string {
	join := func(kind string, items []any) string {
		parts := make([]string, len(items))
		for i, item := range items {
			parts[i] = outline(item)
		}
		return kind + "(" + strings.Join(parts, " ") + ")"
	}
	var pairs []any
	switch x := x.(type) {
	case nil, bool, int, int64, uint64, *big.Int, float64:
		return fmt.Sprint(x)
	case string:
		return "str"
	case []byte:
		return fmt.Sprintf("b%x", x)
	case []any:
		return join("list", x)
	case *types.List:
		return join("list", *x)
	case value.Tuple:
		return join("tuple", x)
	case *types.Tuple:
		return join("tuple", *x)
	case value.Set:
		return fmt.Sprint("set", len(x))
	case *types.Set:
		return fmt.Sprint("set", x.Len())
	case value.FrozenSet:
		return fmt.Sprint("frozenset", len(x))
	case *types.FrozenSet:
		return fmt.Sprint("frozenset", x.Len())
	case value.Dict:
		for _, entry := range x {
			pairs = append(pairs, entry.Key, entry.Value)
		}
	case *types.Dict:
		for _, entry := range *x {
			pairs = append(pairs, entry.Key, entry.Value)
		}
	default:
		return fmt.Sprintf("%T", x)
	}
	return join("dict", pairs)
}
