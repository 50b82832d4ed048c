package stdlib

import (
	"io"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/pickle5/internal/want"
	"github.com/offband-format/offband/value"
)

// leaf returns the Go value that a blob with those parts under the name would
// give, so that pickles and blobs agree on types and ranges.
func leaf(name string, items ...format.Item) any {
	return want.OK(names.Read(name, new(parts(items))))
}

type parts []format.Item

func (p *parts) Part() (*format.Item, error) {
	if len(*p) == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	first := &(*p)[0]
	*p = (*p)[1:]
	return first, nil
}

func list(n uint64) format.Item  { return format.Item{Type: format.Array, Bits: n} }
func number(n int64) format.Item { return format.Item{Type: format.Int, Bits: uint64(n)} }

func flag(set bool) format.Item {
	if set {
		return format.Item{Type: format.Bool, Bits: 1}
	}
	return format.Item{Type: format.Bool}
}

// text returns nil for the empty string.
func text(s string) format.Item {
	if s == "" {
		return format.Item{Type: format.Nil}
	}
	return format.Item{Type: format.Str, Data: mem.StringBytes(s)}
}

func withZone(zone *value.Zone, items ...format.Item) []format.Item {
	if zone == nil {
		return append(items, format.Item{Type: format.Nil})
	}
	return append(items, list(3), number(int64(zone.Offset)), text(zone.Key), text(zone.Label))
}
