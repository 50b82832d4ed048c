package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/foreign/internal/arrays"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

const alignment = 64

// A Pickler writes the pickle of an array of objects.
type Pickler func(io.Writer, decode.Value) error

// Plan prepares the .npy file for an array. Its size is -1 if it holds objects.
func Plan(v decode.Value, columns arrays.Columns, pickle Pickler) (mem.Deferred, error) {
	return plan(v, columns, pickle, extension)
}

func plan(v decode.Value, columns arrays.Columns, pickle Pickler, target string) (file mem.Deferred, err error) {
	if v, err = arrays.One(v, columns); err != nil {
		return file, err
	}
	if names.Of(v.Name()).Is(names.Objects) {
		var shape []int
		if err := v.Get("shape").Unmarshal(&shape); err != nil {
			return file, err
		}
		return after(headerFor("'|O'", false, shape), -1, func(w io.Writer) error { return pickle(w, v) }), nil
	}
	array := v
	if v.Name() == "numpy.recarray" {
		array = v.Inner()
	}
	if names.Of(array.Name()).Is(names.Records) {
		return planRecords(array, pickle, target)
	}
	t, err := arrays.Tensor(v, target)
	if err != nil {
		return file, err
	}
	descr, err := describe(t.DType(), nil)
	if err != nil {
		return file, arrays.Refuse(v, fmt.Errorf("%s cannot hold %w", target, err))
	}
	order, dense := t.Order()
	fortran := dense && order == tensor.Fortran
	head := headerFor(descr, fortran, t.Shape())
	if fortran { // whose memory is the transpose's, in C order
		if t, err = t.Transpose(); err != nil {
			return file, err
		}
	}
	return after(head, min(int64(t.Size()), math.MaxInt64/4), func(w io.Writer) error {
		_, err := t.WriteTo(w)
		return err
	}), nil
}

func planRecords(v decode.Value, pickle Pickler, target string) (file mem.Deferred, err error) {
	var r value.Records
	if err := v.Unmarshal(&r); err != nil {
		return file, err
	}
	descr, err := describe(tensor.DType{}, r)
	if err != nil {
		return file, arrays.Refuse(v, fmt.Errorf("%s cannot hold %w", target, err))
	}
	return after(headerFor(descr, r.Order == "F", r.Shape), -1, func(w io.Writer) error { return pickle(w, v) }), nil
}

// after puts a header in front of a body.
func after(head []byte, size int64, body func(io.Writer) error) mem.Deferred {
	if size >= 0 {
		size += int64(len(head))
	}
	return mem.Deferred{Size: size, Write: func(w io.Writer) error {
		if _, err := w.Write(head); err != nil {
			return err
		}
		return body(w)
	}}
}

func headerFor(descr string, fortran bool, shape []int) []byte {
	flag := "False"
	if fortran {
		flag = "True"
	}
	text := fmt.Sprintf("{'descr': %s, 'fortran_order': %s, 'shape': %s, }", descr, flag, tuple(shape))
	version, width := byte(1), 2
	if len(text) > math.MaxUint16-alignment {
		version, width = 2, 4
	}
	start := len(magic) + 2 + width
	text += strings.Repeat(" ", -(start+len(text)+1)&(alignment-1)) + "\n"
	head := binary.LittleEndian.AppendUint32(append([]byte(magic), version, 0), uint32(len(text)))
	return append(head[:start], text...)
}

func tuple(sizes []int) string {
	if len(sizes) == 1 {
		return fmt.Sprintf("(%d,)", sizes[0])
	}
	return "(" + strings.ReplaceAll(strings.Trim(fmt.Sprint(sizes), "[]"), " ", ", ") + ")"
}

// describe spells a dtype in Python: that of array if it holds objects, and else
// d. Go's escapes are all Python's too.
func describe(d tensor.DType, array any) (_ string, err error) {
	arrays := make(value.Dict, len(d.Fields()))
	switch array := array.(type) {
	case value.Objects:
		return "'|O'", nil
	case value.Records:
		if d, err = array.DType(); err != nil {
			return "", err
		}
		arrays = array.Fields
	}
	if d.Kind() != tensor.KindRecord {
		if !strings.ContainsAny(d.String()[:1], "<>|") {
			return "", fmt.Errorf("dtype %s; .safetensors and .ofb can", d.Name())
		}
		return "'" + d.String() + "'", nil
	}
	var items []string
	end := 0
	pad := func(offset int) {
		if offset > end {
			items = append(items, fmt.Sprintf("('', '|V%d')", offset-end))
		}
	}
	for i, f := range d.Fields() {
		if f.Offset < end || f.Name == "" {
			return "", errors.New("fields that overlap, are out of order or have no name")
		}
		pad(f.Offset)
		end = f.Offset + f.Size()
		item, err := describe(f.DType, arrays[i].Value)
		if err != nil {
			return "", err
		}
		if len(f.Shape) > 0 {
			item += ", " + tuple(f.Shape)
		}
		name := strconv.QuoteToASCII(f.Name)
		if f.Title != nil {
			name = fmt.Sprintf("(%+q, %s)", *f.Title, name)
		}
		items = append(items, fmt.Sprintf("(%s, %s)", name, item))
	}
	pad(d.Size())
	return "[" + strings.Join(items, ", ") + "]", nil
}
