package value

import (
	"fmt"
	"time"
)

// Date is a day of the calendar, in the years 1 to 9999.
type Date struct {
	Year  int
	Month time.Month
	Day   int
}

// Time is a time of day.
type Time struct {
	Hour, Minute, Second, Nanosecond int
	// Fold marks the second of two instants that a clock shows alike.
	Fold bool
	// Zone is nil for a time that names none.
	Zone *Zone
}

// DateTime is a reading of a wall clock. It stands for the datetimes that
// time.Time cannot hold exactly: mostly those with no zone.
type DateTime struct {
	Date Date
	Time Time
}

// Zone is a time zone: an IANA zone if it has a Key, else a fixed offset.
type Zone struct {
	// Offset is seconds east of UTC. With a Key, it is the offset at the
	// DateTime that has this zone, and 0 anywhere else.
	Offset int
	// Key is a name such as "Europe/Paris".
	Key string
	// Label is the name given to a fixed offset, if any.
	Label string
}

// Instant returns the start of the day in UTC.
func (d Date) Instant() time.Time { return DateTime{Date: d}.Instant() }

// Instant returns the moment that d shows, taking a missing zone as UTC.
func (d DateTime) Instant() time.Time {
	t, location := d.Time, time.UTC
	if t.Zone != nil {
		location = time.FixedZone(t.Zone.Label, t.Zone.Offset)
	}
	return time.Date(d.Date.Year, d.Date.Month, d.Date.Day, t.Hour, t.Minute, t.Second, t.Nanosecond, location)
}

// String returns the date in ISO 8601 form.
func (d Date) String() string { return fmt.Sprintf("%04d-%02d-%02d", d.Year, d.Month, d.Day) }

// String returns the time in ISO 8601 form, with an IANA key in brackets.
func (t Time) String() string { return t.format(t.Zone != nil && t.Zone.Key == "") }

// String returns the datetime in ISO 8601 form, with an IANA key in brackets.
func (d DateTime) String() string { return d.Date.String() + "T" + d.Time.format(d.Time.Zone != nil) }

func (t Time) format(offset bool) string {
	layout := "15:04:05.999999999"
	switch {
	case offset && t.Zone.Offset%60 != 0:
		layout += "Z07:00:00"
	case offset:
		layout += "Z07:00"
	}
	text := DateTime{Time: t}.Instant().Format(layout)
	if t.Zone != nil && t.Zone.Key != "" {
		text += "[" + t.Zone.Key + "]"
	}
	return text
}
