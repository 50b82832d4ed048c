package tensor

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"github.com/offband-format/offband/internal/fault"
)

// NaT is the count that stands for "not a time" in datetime and timedelta tensors.
const NaT = math.MinInt64

// A unit lasts some months, or else seconds/divisor seconds.
type unit struct {
	name                     string
	months, seconds, divisor uint64
}

const nanoseconds = 10 // its place in units

var units = [...]unit{
	{}, {"Y", 12, 0, 0}, {"M", 1, 0, 0}, {"W", 0, 604800, 1}, {"D", 0, 86400, 1}, {"h", 0, 3600, 1}, {"m", 0, 60, 1},
	{"s", 0, 1, 1}, {"ms", 0, 1, 1e3}, {"us", 0, 1, 1e6}, {"ns", 0, 1, 1e9}, {"ps", 0, 1, 1e12}, {"fs", 0, 1, 1e15}, {"as", 0, 1, 1e18},
}

// setUnit reads a suffix such as "[10ms]".
func (d *DType) setUnit(suffix string) bool {
	if d.step = 1; suffix == "" {
		return true
	}
	name, opened := strings.CutPrefix(suffix, "[")
	name, closed := strings.CutSuffix(name, "]")
	if step, rest, ok := cutNumber(name); ok && step >= 2 {
		d.step, name = step, rest
	}
	for i := 1; i < len(units); i++ {
		if units[i].name == name {
			d.variant = uint8(i)
			return opened && closed
		}
	}
	return false
}

// Unit returns what one count of a datetime or timedelta stands for: "ms" and
// 10 for "<M8[10ms]". It returns "" and 1 for one without a unit, and "" and 0
// for other kinds.
func (d DType) Unit() (name string, multiplier int) {
	if d.step == 0 {
		return "", 0
	}
	return units[d.variant].name, int(d.step)
}

func (d DType) unitSuffix() string {
	switch name, step := d.Unit(); {
	case name == "":
		return ""
	case step == 1:
		return "[" + name + "]"
	default:
		return "[" + strconv.Itoa(step) + name + "]"
	}
}

// scale returns n*factor/divisor, rounded down, with the remainder. It reports
// false if the quotient is not an int64.
func scale(n int64, factor, divisor uint64) (quotient int64, remainder uint64, ok bool) {
	high, low := bits.Mul64(uint64(max(n, -n)), factor)
	if high >= divisor {
		return 0, 0, false
	}
	q, r := bits.Div64(high, low, divisor)
	switch {
	case q > math.MaxInt64:
		return 0, 0, false
	case n >= 0:
		return int64(q), r, true
	case r == 0:
		return -int64(q), 0, true
	}
	return -int64(q) - 1, divisor - r, true
}

var (
	errNoUnit = errors.New("it has no unit")
	errRange  = errors.New("it is out of range")
	errFine   = errors.New("it has a fraction of a nanosecond")
)

// seconds splits n counts of a unit of fixed length into seconds and nanoseconds.
func (d DType) seconds(n int64) (seconds, nanos int64, err error) {
	u := units[d.variant]
	switch {
	case u.months != 0:
		return 0, 0, fault.Mismatch("months and years have no fixed length")
	case u.seconds == 0:
		return 0, 0, errNoUnit
	}
	seconds, rest, ok := scale(n, u.seconds*uint64(d.step), u.divisor)
	if !ok {
		return 0, 0, errRange
	}
	if nanos, rest, _ = scale(int64(rest), 1e9, u.divisor); rest != 0 {
		return 0, 0, errFine
	}
	return seconds, nanos, nil
}

// instant converts a count other than NaT.
func (d DType) instant(n int64) (t time.Time, err error) {
	const maxYears = 1 << 30 // so that a year fits an int on every host
	const maxSeconds = maxYears * 365 * 86400
	if perCount := units[d.variant].months; perCount != 0 {
		months, _, ok := scale(n, perCount*uint64(d.step), 1)
		if ok && max(months, -months) < 12*maxYears {
			return time.Date(1970+int(months/12), time.Month(1+months%12), 1, 0, 0, 0, 0, time.UTC), nil
		}
	} else {
		var seconds, nanos int64
		if seconds, nanos, err = d.seconds(n); err == nil && -maxSeconds < seconds && seconds < maxSeconds {
			return time.Unix(seconds, nanos).UTC(), nil
		}
	}
	if err == nil {
		err = errRange
	}
	return t, fault.Mismatch("%s %d is not a time.Time: %w", d.Name(), n, err)
}

// duration converts a count other than NaT.
func (d DType) duration(n int64) (time.Duration, error) {
	seconds, nanos, err := d.seconds(max(n, -n))
	if err == nil && seconds > (math.MaxInt64-nanos)/1e9 {
		err = errRange
	}
	if err != nil {
		return 0, fault.Mismatch("%s %d is not a time.Duration: %w", d.Name(), n, err)
	}
	if nanos += seconds * 1e9; n < 0 {
		nanos = -nanos
	}
	return time.Duration(nanos), nil
}

// Times returns the elements of a datetime tensor, in C order and in UTC. NaT
// becomes the zero time.Time. A time that would lose precision is an error.
func Times(t *Tensor) ([]time.Time, error) {
	if t == nil {
		return nil, errNil
	}
	if t.dtype.kind != KindDatetime {
		return nil, fault.Mismatch("%s does not hold times", t.dtype.Name())
	}
	return collect(t, func(b []byte) (time.Time, error) {
		if n := int64(binary.NativeEndian.Uint64(b)); n != NaT {
			return t.dtype.instant(n)
		}
		return time.Time{}, nil
	})
}

// FromTimes returns a new datetime64[ns] tensor, shaped as by [New]. The zero
// time.Time becomes NaT. A time outside the years 1678 to 2261 may not fit,
// which is an error.
func FromTimes(times []time.Time, shape ...int) (*Tensor, error) {
	counts := make([]int64, len(times))
	for i, x := range times {
		if counts[i] = x.UnixNano(); x.IsZero() {
			counts[i] = NaT
		} else if counts[i] == NaT || !time.Unix(0, counts[i]).Equal(x) {
			return nil, fault.Mismatch("element %d: %v does not fit datetime64[ns]", i, x)
		}
	}
	t, err := New(counts, shape...)
	if err != nil {
		return nil, err
	}
	t.dtype = DTypeOf[time.Duration]()
	t.dtype.kind = KindDatetime
	return t, nil
}
