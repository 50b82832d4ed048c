package names

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/value"
)

const (
	second = int64(time.Second)
	day    = 24 * 60 * 60
	// The years 1 to 9999, in days since 1970.
	firstDay, lastDay = -719162, 2932896
	maxDeltaDays      = 999_999_999
)

// AppendTime is [Append] for a time.Time, without the allocation.
func AppendTime(b []byte, t time.Time) ([]byte, error) {
	if nanos, ok := UnixNano(t); ok {
		return msgp.AppendInt64(format.AppendName(b, Datetime), nanos), nil
	}
	c := clockOf(t)
	return c.append(b)
}

// UnixNano returns the short form of a datetime, if t has one.
func UnixNano(t time.Time) (int64, bool) {
	const limit = math.MaxInt64 / second
	inUTC := t.Location() == time.UTC
	if !inUTC {
		zone, _ := zoneOf(t)
		inUTC = zone == value.Zone{}
	}
	seconds := t.Unix()
	return seconds*second + int64(t.Nanosecond()), inUTC && -limit < seconds && seconds < limit
}

func list(b []byte, name string, n uint32) []byte {
	return msgp.AppendArrayHeader(format.AppendName(b, name), n)
}

func appendInt(b []byte, x *big.Int) []byte {
	switch {
	case x.IsInt64():
		return msgp.AppendInt64(b, x.Int64())
	case x.IsUint64():
		return msgp.AppendUint64(b, x.Uint64())
	}
	digits := make([]byte, x.BitLen()/8+1)
	if x.Sign() < 0 {
		x = new(big.Int).Add(x, modulus(digits))
	}
	slices.Reverse(x.FillBytes(digits))
	return msgp.AppendBytes(format.AppendName(b, "int"), digits)
}

func modulus(digits []byte) *big.Int { return new(big.Int).Lsh(big.NewInt(1), 8*uint(len(digits))) }

// civil refuses fields out of range, which time.Date would carry over.
func civil(d value.DateTime) (clock, error) {
	zone := d.Time.Zone
	d.Time.Zone = nil
	wall := d.Instant()
	c := clock{seconds: wall.Unix(), nanos: int64(wall.Nanosecond()), fold: d.Time.Fold}
	if dateOf(wall) != d.Date || c.timeOf(wall) != d.Time || d.Date.Year < 1 || d.Date.Year > 9999 {
		return c, fmt.Errorf("there is no such date or time: %v, %02d:%02d:%02d.%09d",
			d.Date, d.Time.Hour, d.Time.Minute, d.Time.Second, d.Time.Nanosecond)
	}
	if zone != nil {
		c.zoned, c.zone = true, *zone
	}
	return c, nil
}

func (c *clock) append(b []byte) ([]byte, error) {
	if c.seconds < firstDay*day || c.seconds >= (lastDay+1)*day {
		return b, fmt.Errorf("%v is outside the years 1 to 9999", c.instant())
	}
	b = msgp.AppendInt64(msgp.AppendInt64(list(b, Datetime, 4), c.seconds), c.nanos)
	return c.appendZone(msgp.AppendBool(b, c.fold))
}

func (c *clock) appendZone(b []byte) ([]byte, error) {
	if !c.zoned {
		return msgp.AppendNil(b), nil
	}
	if c.zone.Offset <= -day || c.zone.Offset >= day {
		return b, fmt.Errorf("a zone's offset of %d seconds is a day or more", c.zone.Offset)
	}
	b = msgp.AppendInt(msgp.AppendArrayHeader(b, 3), c.zone.Offset)
	for _, text := range [...]string{c.zone.Key, c.zone.Label} {
		switch {
		case text == "":
			b = msgp.AppendNil(b)
		case utf8.ValidString(text):
			b = msgp.AppendString(b, text)
		default:
			return b, fmt.Errorf("the zone name %q is not valid UTF-8", text)
		}
	}
	return b, nil
}
