package ipc

import (
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/offband-format/offband/internal/bail"
	"github.com/offband-format/offband/internal/format"
)

// What arrow-go allocates for a field and for a pair of metadata, roughly.
const fieldCost, pairCost = 256, 64

// A node is a field, with what its type does not say: its dictionary's number.
type node struct {
	dt       arrow.DataType // set only for reading
	id       int64
	children []node
	size     int // of the subtree
}

// nodesOf returns the nodes of a schema. It charges the budget with all that
// arrow-go will allocate for it: a flatbuffer may use one field many times over.
func nodesOf(schema flat, budget *format.Budget) []node {
	chargeMetadata(schema, schemaMetadata, budget)
	return childNodes(schema, schemaFields, 0, budget)
}

func childNodes(parent flat, field, depth int, budget *format.Budget) []node {
	count, start := parent.children(field)
	if count > 0 && depth >= maxDepth {
		fail("types nest more than %d deep", maxDepth)
	}
	nodes, err := format.Make[node](budget, count, fieldCost)
	bail.If(err)
	for i := range nodes {
		f, n := parent.item(start, i), &nodes[i]
		name := chargeVector(f, fieldName, 1, budget)
		checkText(name, "a field's name")
		checkKnown(f, name)
		chargeMetadata(f, fieldMetadata, budget)
		if dt, ok := f.child(fieldType); ok {
			switch f.uint8(fieldKind) {
			case typeTimestamp:
				checkText(chargeVector(dt, 1, 1, budget), "a time zone")
			case typeUnion:
				chargeVector(dt, 1, 4, budget) // its codes
				bail.If(budget.Spend(2048))    // their look-up table
			}
		}
		if encoding, ok := f.child(fieldDictionary); ok {
			n.id = encoding.int64(dictionaryID)
		}
		n.children, n.size = childNodes(f, fieldChildren, depth+1, budget), 1
		for _, c := range n.children {
			n.size += c.size
		}
	}
	return nodes
}

// knownWidths has, for each type that has one, the field of its table that picks
// a width or a unit, and the values that Arrow defines. 0 is also the default.
var knownWidths = map[uint8]struct {
	what   string
	field  int
	values []int16
}{
	typeInt:       {"an integer of %d bits", 0, []int16{0, 8, 16, 32, 64}},
	typeFloat:     {"a float of precision %d", 0, []int16{0, 1, 2}},
	typeDecimal:   {"a decimal of %d bits", 2, []int16{0, 32, 64, 128, 256}},
	typeDate:      {"a date in unit %d", 0, []int16{0, 1}},
	typeTime:      {"a time in unit %d", 0, []int16{0, 1, 2, 3}},
	typeTimestamp: {"a timestamp in unit %d", 0, []int16{0, 1, 2, 3}},
	typeInterval:  {"an interval in unit %d", 0, []int16{0, 1, 2}},
	typeUnion:     {"a union of mode %d", 0, []int16{0, 1}},
	typeDuration:  {"a duration in unit %d", 0, []int16{0, 1, 2, 3}},
}

// checkKnown tells a type that is newer than arrow-go from a damaged one.
func checkKnown(f flat, name []byte) {
	kind := f.uint8(fieldKind)
	if kind > lastType {
		unsupported("the type of field %.80q, number %d,", name, kind)
	}
	known, hasWidth := knownWidths[kind]
	if dt, ok := f.child(fieldType); ok && hasWidth && !slices.Contains(known.values, dt.int16(known.field)) {
		unsupported("the type of field %.80q, "+known.what+",", name, dt.int16(known.field))
	}
}

func chargeVector(f flat, field, size int, budget *format.Budget) []byte {
	b, _ := f.vector(field, size)
	bail.If(budget.Spend(int64(len(b))))
	return b
}

func checkText(b []byte, what string) {
	if !utf8.Valid(b) {
		fail("%s, %.40q, is not UTF-8", what, b)
	}
}

func chargeMetadata(f flat, field int, budget *format.Budget) {
	count, start := f.children(field)
	bail.If(budget.SpendEach(count, pairCost))
	for i := range count {
		pair := f.item(start, i)
		chargeVector(pair, 0, 1, budget)
		chargeVector(pair, 1, 1, budget)
	}
}

// parseSchema has arrow-go parse a schema message that nodesOf has accepted.
func parseSchema(meta []byte) *arrow.Schema {
	only := oneMessage{ipc.NewMessage(memory.NewBufferBytes(meta), memory.NewBufferBytes(nil))}
	r, err := ipc.NewReaderFromMessageReader(only, ipc.WithEnsureNativeEndian(false))
	if err != nil {
		fail("%.200s", err.Error())
	}
	return r.Schema()
}

type oneMessage struct{ message *ipc.Message }

func (o oneMessage) Message() (*ipc.Message, error) { return o.message, nil }
func (oneMessage) Retain()                          {}
func (oneMessage) Release()                         {}
