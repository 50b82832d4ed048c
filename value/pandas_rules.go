package value

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/offband-format/offband/tensor"
)

// unknown stands for a length that only another package can tell.
const unknown = -1

// rowsOf returns the length of a column or an index.
func rowsOf(x any) int {
	for range 8 { // parts nest no deeper, unless they hold themselves
		switch part := x.(type) {
		case *tensor.Tensor:
			if part == nil || len(part.Shape()) == 0 {
				return unknown
			}
			return part.Shape()[len(part.Shape())-1]
		case Objects:
			if len(part.Shape) == 0 {
				return unknown
			}
			return part.Shape[len(part.Shape)-1]
		case RangeIndex:
			return part.Len()
		case SparseColumn:
			return int(min(part.Length, math.MaxInt))
		case MultiIndex:
			if x = nil; len(part.Codes) > 0 {
				x = part.Codes[0]
			}
		case Index:
			x = part.Values
		case DatetimeColumn:
			x = part.Values
		case PeriodColumn:
			x = part.Ordinals
		case NullableColumn:
			x = part.Values
		case CategoricalColumn:
			x = part.Codes
		case IntervalColumn:
			x = part.Left
		case StringColumn:
			if x = part.Values; x == nil {
				return max(unknown, rowsOf(part.Offsets)-1)
			}
		default:
			if v := reflect.ValueOf(x); v.Kind() == reflect.Slice {
				return v.Len()
			}
			return unknown
		}
	}
	return unknown
}

func sameRows(column, index any) error {
	if a, b := rowsOf(column), rowsOf(index); a != b && a != unknown && b != unknown {
		return fmt.Errorf("%d rows stand beside %d", a, b)
	}
	return nil
}

var errNoIndex = errors.New("an index is missing")

// Validate reports whether the fields agree. It reads no column.
func (f Frame) Validate() error {
	if f.Columns == nil || f.Index == nil {
		return errNoIndex
	}
	count := 0
	for i, block := range f.Blocks {
		if err := sameRows(block, f.Index); err != nil {
			return fmt.Errorf("block %d and the index: %w", i, err)
		}
		width := 1
		if t, ok := block.(*tensor.Tensor); ok && t != nil && len(t.Shape()) == 2 {
			width = t.Shape()[0]
		} else if objects, ok := block.(Objects); ok && len(objects.Shape) == 2 {
			width = objects.Shape[0]
		}
		count += min(width, math.MaxInt-count)
	}
	if labels := rowsOf(f.Columns); labels != unknown && labels != count {
		return fmt.Errorf("%d columns have %d labels", count, labels)
	}
	if f.Positions == nil {
		return nil
	}
	if len(f.Positions) != count {
		return fmt.Errorf("%d columns have %d positions", count, len(f.Positions))
	}
	taken := make([]bool, count)
	for _, at := range f.Positions {
		if at < 0 || at >= int64(count) || taken[at] {
			return errors.New("the positions must hold each column's place once")
		}
		taken[at] = true
	}
	return nil
}

// Validate reports whether the fields agree.
func (s Series) Validate() error {
	if s.Index == nil {
		return errNoIndex
	}
	return sameRows(s.Values, s.Index)
}

// Validate reports whether the fields agree. It does not read the codes.
func (m MultiIndex) Validate() error {
	if len(m.Levels) == 0 || len(m.Names) != len(m.Levels) || len(m.Codes) != len(m.Levels) {
		return fmt.Errorf("an index has %d levels, %d names and %d sets of codes", len(m.Levels), len(m.Names), len(m.Codes))
	}
	for _, codes := range m.Codes {
		if err := sameRows(codes, m.Codes[0]); err != nil {
			return err
		}
	}
	return nil
}

// Validate reports whether the fields agree.
func (c NullableColumn) Validate() error {
	if c.Values == nil || c.Mask == nil || c.Mask.DType() != tensor.Bool {
		return errors.New("a nullable column needs values and a mask of bools")
	}
	return sameRows(c.Values, c.Mask)
}

// Validate reports whether the range has a step.
func (r RangeIndex) Validate() error {
	if r.Step == 0 {
		return errors.New("a range has a step of 0")
	}
	return nil
}

// Len returns the number of labels, or the largest int if there are more.
func (r RangeIndex) Len() int {
	var count uint64
	if r.Step > 0 && r.Start < r.Stop {
		count = (uint64(r.Stop-r.Start)-1)/uint64(r.Step) + 1
	} else if r.Step < 0 && r.Start > r.Stop {
		count = (uint64(r.Start-r.Stop)-1)/uint64(-r.Step) + 1
	}
	return int(min(count, math.MaxInt))
}

var pandasUnits = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": 1}

func checkUnit(unit string) error {
	if pandasUnits[unit] == 0 {
		return fmt.Errorf("the unit %.20q is not s, ms, us or ns", unit)
	}
	return nil
}

// Validate reports whether pandas has the unit.
func (t Timestamp) Validate() error { return checkUnit(t.Unit) }

// Validate reports whether pandas has the unit.
func (t Timedelta) Validate() error { return checkUnit(t.Unit) }

// Instant returns the moment in UTC, taking a missing zone as UTC too.
func (t Timestamp) Instant() time.Time {
	unit := cmp.Or(pandasUnits[t.Unit], 1)
	perSecond := int64(time.Second / unit)
	return time.Unix(t.Value/perSecond, t.Value%perSecond*int64(unit)).UTC()
}

// Duration returns t, or an error if it is longer than about 292 years.
func (t Timedelta) Duration() (time.Duration, error) {
	if err := t.Validate(); err != nil {
		return 0, err
	}
	unit := pandasUnits[t.Unit]
	if d := time.Duration(t.Value) * unit; int64(d/unit) == t.Value {
		return d, nil
	}
	return 0, fmt.Errorf("a timedelta of %d%s does not fit in time.Duration", t.Value, t.Unit)
}
