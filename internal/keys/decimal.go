package keys

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/offband-format/offband/internal/decimal"
	"github.com/offband-format/offband/value"
)

// mostDigits is more than any float64 has on either side of the point. A longer
// decimal is compared only with other decimals, which takes no arithmetic.
const mostDigits = 1100

// A scientific is digits, with no zero at either end, times a power of ten.
type scientific struct {
	negative bool
	digits   string
	exponent int64
}

// decimalNumber is number for a decimal. One that equals no int or float becomes a scientific.
func decimalNumber(text value.Decimal) any {
	d, sign := decimal.Parse(string(text)), ""
	if d.Negative {
		sign = "-"
	}
	switch d.Form {
	case decimal.Invalid:
		return text
	case decimal.NaN, decimal.SignalingNaN:
		return math.NaN()
	case decimal.Infinite:
		return math.Inf(-len(sign))
	}
	all := strings.TrimLeft(d.Whole+d.Fraction, "0")
	if all == "" {
		return int64(0)
	}
	power, err := strconv.ParseInt(d.Exponent, 10, 62)
	if err != nil && d.Exponent != "" {
		return text
	}
	s := scientific{negative: d.Negative, digits: strings.TrimRight(all, "0")}
	s.exponent = power + int64(len(all)-len(s.digits)-len(d.Fraction))
	if len(s.digits) > mostDigits || max(s.exponent, -s.exponent) > mostDigits {
		return s
	}
	exact, _ := new(big.Rat).SetString(sign + s.digits + "e" + strconv.FormatInt(s.exponent, 10))
	switch f, isFloat := exact.Float64(); {
	case exact.IsInt() && exact.Num().IsInt64():
		return exact.Num().Int64()
	case exact.IsInt():
		return exact.Num()
	case isFloat:
		return f
	}
	return s
}
