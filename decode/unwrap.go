package decode

import (
	"fmt"

	"github.com/google/uuid"

	"github.com/offband-format/offband/internal/fields"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// opaque reports whether a name's value means nothing without the name.
func opaque(name string) bool {
	return names.IsLeaf(name) || names.IsArrow(name) || name == "pickle" || name == names.PickledItem ||
		name == "numpy.masked_constant" || names.IsNewer(name)
}

// unwrap moves through names to the value under them, for a target that wants a map.
func (r *reader) unwrap() error {
	if r.Type != namedType {
		return nil
	}
	if err := r.unwrapWhile(func(string) bool { return r.form() == names.NoRows && !r.isRecords() }); err != nil {
		return err
	}
	if r.isRecords() {
		return r.recordFields()
	}
	if form := r.form(); form == names.Frame || form == names.Series {
		return r.tableEntries()
	}
	return nil
}

func (r *reader) unwrapWhile(pass func(name string) bool) error {
	if r.typed {
		return r.refuseName()
	}
	for levels := 1; r.Type == namedType && !opaque(r.name()) && pass(r.name()); levels++ {
		if err := r.src.limits.CheckDepth(r.depth + levels); err != nil {
			return err
		}
		if err := r.through(); err != nil {
			return err
		}
	}
	return nil
}

// plainName reports whether a name adds nothing that a slice or number needs.
func plainName(name string) bool {
	t := fields.TypeNamed(name)
	return !opaque(name) && (t == nil || !fields.Builtin(t))
}

// contents is unwrap for a target that wants elements, not fields: from a value
// that wraps an array, it moves to the array.
func (r *reader) contents() error {
	for r.Type == namedType {
		if err := r.unwrapWhile(plainName); err != nil || r.Type != namedType {
			return err
		}
		switch r.name() {
		case "numpy.scalar", "torch.tensor", "numpy.objects", "numpy.strings", "pandas.series", "pandas.index":
		default:
			return nil
		}
		x, err := r.natural()
		switch wrapper := x.(type) {
		case value.Scalar:
			x, err = wrapper.Tensor()
		case value.Torch:
			x = wrapper.Data
		case value.Objects:
			x = wrapper.Items
		case value.Strings:
			x = wrapper.Items
		case value.Series:
			x = wrapper.Values
		case value.Index:
			x = wrapper.Values
		}
		if err == nil {
			err = r.budget.Spend(anySize)
		}
		if err == nil {
			err = r.native(x)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// natural is any, except that a Go value that stands for another is read as that.
func (r *reader) natural() (any, error) {
	if r.Type == namedType {
		r.origin = nil
	}
	return r.any()
}

// single is contents for a target that wants one element: from a tensor with no
// axes, it moves to the element.
func (r *reader) single() error {
	if err := r.contents(); err != nil || r.Type != tensorType {
		return err
	}
	t, err := r.view()
	if err != nil || len(t.Shape()) > 0 || t.DType().Kind() == tensor.KindRecord {
		return err
	}
	if err := r.budget.Spend(int64(t.Size())); err != nil {
		return err
	}
	x, err := t.At()
	if err != nil {
		return err
	}
	return r.native(x)
}

// spell is single for a target that wants text: it also moves from a decimal or
// UUID to its usual spelling.
func (r *reader) spell() error {
	if r.isInert() {
		return r.spellInert()
	}
	if r.Type == namedType && r.name() != "decimal" && r.name() != "uuid" && r.name() != "numpy.scalar" {
		return r.unwrapWhile(plainName)
	}
	if r.Type == tensorType {
		if t, err := r.view(); err != nil || t.DType().Kind() != tensor.KindUnicode {
			return err
		}
	}
	if err := r.single(); err != nil || r.Type != namedType || (r.name() != "decimal" && r.name() != "uuid") {
		return err
	}
	x, err := r.natural()
	if err != nil {
		return err
	}
	if id, ok := x.(uuid.UUID); ok {
		return r.native(id.String())
	}
	return r.native(fmt.Sprint(x))
}
