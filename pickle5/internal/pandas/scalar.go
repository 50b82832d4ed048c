package pandas

import (
	"slices"
	"strings"

	"github.com/offband-format/offband/pickle5/internal/stdlib"
	"github.com/offband-format/offband/pickle5/internal/want"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/value"
)

// Units are pandas' time units. The first has the code FirstUnit, as in numpy.
var Units = []string{"s", "ms", "us", "ns"}

// FirstUnit is the code of Units[0].
const FirstUnit = 7

func unit(code any) string {
	if code == nil {
		return "ns"
	}
	i := want.Int(code, "the unit") - FirstUnit
	want.That(i >= 0 && i < len(Units), "the unit is unknown")
	return Units[i]
}

func notATime(*vm.Machine, *vm.Object) any { return value.NaT{} }

func timestamp(_ *vm.Machine, o *vm.Object) any {
	args := want.Args(o, 3, 4)
	t := value.Timestamp{Value: want.Int64(args[0], "the value"), Unit: unit(want.At(args, 3))}
	t.Zone, t.Library = stdlib.Zone(args[2])
	return t
}

func timedelta(_ *vm.Machine, o *vm.Object) any {
	args := want.Args(o, 1, 2)
	return value.Timedelta{Value: want.Int64(args[0], "the value"), Unit: unit(want.At(args, 1))}
}

func period(m *vm.Machine, o *vm.Object) any {
	args := want.Args(o, 3, 3)
	return value.Period{Ordinal: want.Int64(args[2], "the ordinal"), Freq: keep(m, args[1])}
}

func interval(m *vm.Machine, o *vm.Object) any {
	args := want.Args(o, 2, 3)
	return value.Interval{Left: keep(m, args[0]), Right: keep(m, args[1]), Closed: side(want.At(args, 2))}
}

// offsetOptions lists the arguments that each offset takes after n and normalize.
var offsetOptions = func() map[string][]string {
	options := map[string][]string{}
	for kinds, names := range map[string]string{
		"Day Hour Minute Second Milli Micro Nano MonthBegin MonthEnd BusinessMonthBegin BusinessMonthEnd DateOffset": "",

		"QuarterBegin QuarterEnd BQuarterBegin BQuarterEnd":     "startingMonth",
		"HalfYearBegin HalfYearEnd BHalfYearBegin BHalfYearEnd": "startingMonth",
		"YearBegin YearEnd BYearBegin BYearEnd":                 "month",
		"SemiMonthBegin SemiMonthEnd":                           "day_of_month",
		"Week LastWeekOfMonth":                                  "weekday",
		"WeekOfMonth":                                           "week weekday",
		"Easter":                                                "method",
		"FY5253":                                                "weekday startingMonth variation",
		"FY5253Quarter":                                         "weekday startingMonth qtr_with_extra_week variation",
		"BusinessDay":                                           "offset",
		"BusinessHour":                                          "start end offset",
		"CustomBusinessHour":                                    "weekmask holidays calendar start end offset",

		"CustomBusinessDay CustomBusinessMonthBegin CustomBusinessMonthEnd": "weekmask holidays calendar offset",
	} {
		for kind := range strings.FieldsSeq(kinds) {
			options[kind] = strings.Fields(names)
		}
	}
	return options
}()

// IsOffset reports whether kind is a class of pandas.offsets.
func IsOffset(kind string) bool {
	_, ok := offsetOptions[kind]
	return ok
}

var offsetHandler = want.CallOrBuild(func(m *vm.Machine, o *vm.Object) any {
	if o.Built {
		return builtOffset(m, o)
	}
	return calledOffset(m, o)
})

func calledOffset(m *vm.Machine, o *vm.Object) any {
	names, options := offsetOptions[o.Global().Name], slices.Clip(o.Kwargs)
	args := want.Args(o, 2, 2+len(names))
	for i, x := range args[2:] {
		options = append(options, value.Item{Key: names[i], Value: x})
	}
	return newOffset(m, o, args[0], args[1], options)
}

// builtOffset reads a DateOffset, or any offset from before 1.1.
func builtOffset(m *vm.Machine, o *vm.Object) any {
	options, ok := want.Attr(o, "kwds").(value.Dict)
	if !ok {
		options = want.As[value.Dict](o.State, "the state")
	}
	return newOffset(m, o, want.Attr(o, "n"), want.Attr(o, "normalize"), options)
}

func newOffset(m *vm.Machine, o *vm.Object, n, normalize any, options value.Dict) value.Offset {
	m.Spend(32 * int64(len(options)))
	offset := value.Offset{Kind: o.Global().Name, N: want.Int64(n, "n"), Normalize: want.Bool(normalize, "normalize")}
	for _, option := range options {
		name := want.Text(option.Key, "an option's name")
		if option.Value != nil && name != "n" && name != "normalize" && name != "calendar" && !strings.HasPrefix(name, "_") {
			offset.Options = append(offset.Options, option)
		}
	}
	m.Keep(offset.Options)
	return offset
}
