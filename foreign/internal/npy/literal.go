package npy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/offband-format/offband/value"
)

// A record nests 32 deep, and each level is a list of tuples.
const maxLiteralDepth = 70

// literal parses the part of Python's syntax that headers use. It gives a
// string, an int64, a bool, []any, value.Tuple or value.Dict.
type literal struct {
	rest  string
	depth int
}

func parseLiteral(text string) (any, error) {
	p := literal{rest: text}
	x, err := p.value()
	if p.skipSpace(); err == nil && p.rest != "" {
		err = p.unexpected()
	}
	return x, err
}

func (p *literal) skipSpace() {
	for p.rest != "" && (p.rest[0] == ' ' || '\t' <= p.rest[0] && p.rest[0] <= '\r') {
		p.rest = p.rest[1:]
	}
}

func (p *literal) take(token string) (found bool) {
	p.skipSpace()
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

func (p *literal) unexpected() error {
	if p.rest == "" {
		return errors.New("it ends too early")
	}
	return fmt.Errorf("unexpected %.20q", p.rest)
}

func (p *literal) value() (any, error) {
	switch {
	case p.take("'"), p.take("u'"):
		return p.text('\'')
	case p.take(`"`), p.take(`u"`):
		return p.text('"')
	case p.take("("):
		items, err := p.list(")")
		return value.Tuple(items), err
	case p.take("False"):
		return false, nil
	case p.take("True"):
		return true, nil
	case p.take("["):
		return p.list("]")
	case p.take("{"):
		return p.dict()
	}
	digits := len(p.rest) - len(strings.TrimLeft(p.rest, "0123456789"))
	n, err := strconv.ParseInt(p.rest[:digits], 10, 64)
	if err != nil {
		return nil, p.unexpected()
	}
	p.rest = strings.TrimPrefix(p.rest[digits:], "L") // Python 2's long
	return n, nil
}

// each calls item for each of the comma-separated items before end.
func (p *literal) each(end string, item func() error) error {
	if p.depth++; p.depth > maxLiteralDepth {
		return errors.New("it is nested too deeply")
	}
	for !p.take(end) {
		if err := item(); err != nil {
			return err
		}
		if !p.take(",") && !strings.HasPrefix(p.rest, end) {
			return p.unexpected()
		}
	}
	p.depth--
	return nil
}

func (p *literal) list(end string) (items []any, err error) {
	err = p.each(end, func() error {
		x, err := p.value()
		items = append(items, x)
		return err
	})
	return items, err
}

func (p *literal) dict() (items value.Dict, err error) {
	err = p.each("}", func() error {
		key, err := p.value()
		if err != nil {
			return err
		}
		if !p.take(":") {
			return p.unexpected()
		}
		x, err := p.value()
		items = append(items, value.Item{Key: key, Value: x})
		return err
	})
	return items, err
}

func (p *literal) text(quote byte) (string, error) {
	if end := strings.IndexByte(p.rest, quote); end >= 0 && !strings.Contains(p.rest[:end], `\`) {
		text := p.rest[:end]
		p.rest = p.rest[end+1:]
		return text, nil
	}
	var out []byte
	for !strings.HasPrefix(p.rest, string(quote)) {
		r, _, rest, err := strconv.UnquoteChar(p.rest, quote)
		if err != nil {
			return "", p.unexpected()
		}
		out, p.rest = utf8.AppendRune(out, r), rest
	}
	p.rest = p.rest[1:]
	return string(out), nil
}
