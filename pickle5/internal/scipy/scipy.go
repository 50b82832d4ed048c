// Package scipy reads scipy's sparse arrays and matrices.
package scipy

import (
	"strings"

	"github.com/offband-format/offband/pickle5/internal/want"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

var handler = want.CallOrBuild(func(m *vm.Machine, o *vm.Object) any {
	if o.Built {
		return built(m, o)
	}
	return constructed(o)
})

// Handlers returns the handler for g, or nil.
func Handlers(g *vm.Global) *vm.Handler {
	format, kind, _ := strings.Cut(g.Name, "_")
	if g.In("scipy.sparse") && (kind == "matrix" || kind == "array") {
		switch format {
		case "csr", "csc", "bsr", "coo", "dia", "lil", "dok":
			return handler
		}
	}
	return nil
}

func empty(o *vm.Object, shape any) value.Sparse {
	format, kind, _ := strings.Cut(o.Global().Name, "_")
	s := value.Sparse{Format: format, Matrix: kind == "matrix"}
	for _, size := range want.Items(shape, 1, 64, "the shape") {
		s.Shape = append(s.Shape, want.Int64(size, "the shape"))
	}
	return s
}

func filled(s value.Sparse, data any, indices []any) value.Sparse {
	s.Data = want.As[*tensor.Tensor](data, "the data")
	for _, x := range indices {
		s.Indices = append(s.Indices, want.As[*tensor.Tensor](x, "an index array"))
	}
	return want.Valid(s)
}

// constructed reads a call of the public constructor.
func constructed(o *vm.Object) any {
	s := empty(o, want.Args(o, 2, 2)[1])
	if other, ok := o.Args[0].(value.Sparse); ok {
		want.That(map[string]string{"lil": "csr", "dok": "coo"}[s.Format] == other.Format, "it converts another format")
		s.Data, s.Indices = other.Data, other.Indices
		return want.Valid(s)
	}
	parts := want.Items(o.Args[0], 2, 3, "the content")
	if s.Format == "coo" {
		return filled(s, parts[0], want.Items(parts[1], 1, 64, "the coordinates"))
	}
	return filled(s, parts[0], parts[1:])
}

func built(m *vm.Machine, o *vm.Object) any {
	s, data := empty(o, want.Attr(o, "_shape", "shape")), want.Attr(o, "data")
	switch s.Format {
	case "coo":
		if coords := want.Attr(o, "coords"); coords != nil {
			return filled(s, data, want.Items(coords, 1, 64, "the coordinates"))
		}
		return filled(s, data, []any{want.Attr(o, "row"), want.Attr(o, "col")})
	case "dia":
		return filled(s, data, []any{want.Attr(o, "offsets")})
	case "lil":
		return listOfLists(m, o, s)
	case "dok":
		return dictOfKeys(m, o, s)
	}
	return filled(s, data, []any{want.Attr(o, "indices"), want.Attr(o, "indptr")})
}

func numbers(m *vm.Machine, o *vm.Object, items []any) *tensor.Tensor {
	return want.Numbers(m, want.As[tensor.DType](want.Attr(o, "dtype"), "the dtype"), items)
}

func listOfLists(m *vm.Machine, o *vm.Object, s value.Sparse) value.Sparse {
	rows := want.As[value.Objects](want.Attr(o, "rows"), "the rows").Items
	data := want.As[value.Objects](want.Attr(o, "data"), "the data").Items
	var columns, items []any
	pointers := want.Make[int64](m, len(rows)+1, 8)
	for i, row := range rows {
		columns = append(columns, want.List(m, row, "a row")...)
		items = append(items, want.List(m, want.At(data, i), "a row")...)
		want.That(len(items) == len(columns), "a row's columns and values differ in number")
		pointers[i+1] = int64(len(items))
	}
	return filled(s, numbers(m, o, items), []any{want.Numbers(m, tensor.Int64, columns), want.OK(tensor.New(pointers))})
}

func dictOfKeys(m *vm.Machine, o *vm.Object, s value.Sparse) value.Sparse {
	entries := o.Entries
	if own, ok := want.Attr(o, "_dict").(value.Dict); ok {
		entries = own
	}
	items, axes := want.Make[any](m, len(entries), 16*uintptr(len(s.Shape)+1)), make([][]any, len(s.Shape))
	for i, entry := range entries {
		key := entry.Key
		if _, ok := key.(value.Tuple); !ok {
			key = value.Tuple{key}
		}
		for axis, at := range want.Items(key, len(axes), len(axes), "a key") {
			axes[axis] = append(axes[axis], at)
		}
		items[i] = entry.Value
	}
	indices := make([]any, len(axes))
	for i, axis := range axes {
		indices[i] = want.Numbers(m, tensor.Int64, axis)
	}
	return filled(s, numbers(m, o, items), indices)
}
