// Package decimal reads the syntax of the General Decimal Arithmetic
// specification, in time that is linear with a small constant.
package decimal

import "strings"

// Form is a kind of decimal.
type Form uint8

// The forms. Invalid is that of text that is no decimal.
const (
	Invalid Form = iota
	Finite
	Infinite
	NaN
	SignalingNaN
)

// A Number is the parts of a decimal's text.
type Number struct {
	Form     Form
	Negative bool
	// Whole and Fraction are the digits on either side of the point.
	Whole, Fraction string
	// Exponent is digits that may follow a sign, or empty.
	Exponent string
}

// Parse splits text into its parts.
func Parse(text string) Number {
	n := Number{Form: Finite, Negative: strings.HasPrefix(text, "-")}
	n.Whole, text = digits(unsigned(text))
	if fraction, ok := strings.CutPrefix(text, "."); ok {
		n.Fraction, text = digits(fraction)
	} else if n.Whole == "" {
		n.Form = special(text)
		return n
	}
	if text != "" && (text[0] == 'e' || text[0] == 'E') {
		if power, rest := digits(unsigned(text[1:])); power != "" {
			n.Exponent, text = text[1:], rest
		}
	}
	if text != "" || n.Whole == "" && n.Fraction == "" {
		return Number{}
	}
	return n
}

func special(text string) Form {
	word := strings.TrimRight(text, "0123456789")
	is := func(want string) bool { return len(word) == len(want) && strings.EqualFold(word, want) }
	switch {
	case is("nan"):
		return NaN
	case is("snan"):
		return SignalingNaN
	case word == text && (is("inf") || is("infinity")):
		return Infinite
	}
	return Invalid
}

func unsigned(text string) string {
	if text != "" && (text[0] == '+' || text[0] == '-') {
		return text[1:]
	}
	return text
}

func digits(text string) (run, rest string) {
	i := 0
	for i < len(text) && text[i]-'0' < 10 {
		i++
	}
	return text[:i], text[i:]
}
