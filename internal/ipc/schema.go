package ipc

import (
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/offband-format/offband/format"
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
	must(budget.SpendEach(count, fieldCost))
	nodes := make([]node, count)
	for i := range nodes {
		f, n := parent.item(start, i), &nodes[i]
		checkText(chargeVector(f, fieldName, 1, budget), "a field's name")
		chargeMetadata(f, fieldMetadata, budget)
		if dt, ok := f.child(fieldType); ok {
			switch f.uint8(fieldKind) {
			case typeTimestamp:
				checkText(chargeVector(dt, 1, 1, budget), "a time zone")
			case typeUnion:
				chargeVector(dt, 1, 4, budget) // its codes
				must(budget.Spend(2048))       // their look-up table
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

func chargeVector(f flat, field, size int, budget *format.Budget) []byte {
	b, _ := f.vector(field, size)
	must(budget.Spend(int64(len(b))))
	return b
}

func checkText(b []byte, what string) {
	if !utf8.Valid(b) {
		fail("%s, %.40q, is not UTF-8", what, b)
	}
}

func chargeMetadata(f flat, field int, budget *format.Budget) {
	count, start := f.children(field)
	must(budget.SpendEach(count, pairCost))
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
