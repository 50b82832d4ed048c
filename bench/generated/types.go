// Package generated holds the benchmarks' types, with msgp's code for them.
package generated

import "time"

//go:generate go tool msgp -io=false -tests=false

// Record is a row of the records workload.
type Record struct {
	ID    int64
	Name  string
	Score float64
	Tags  []string
	OK    bool
}

// Records is the records workload.
type Records []Record

// Event is a record with a time and optional fields.
type Event struct {
	ID     int64
	At     time.Time
	User   string   `offband:",omitempty" cbor:",omitempty" msgpack:",omitempty" msg:",omitempty"`
	Amount *float64 `offband:",omitempty" cbor:",omitempty" msgpack:",omitempty" msg:",omitempty"`
}

// Events is a list of them.
type Events []Event

// Features is a struct with a few thousand floats.
type Features struct {
	ID    int64
	Model string
	X     []float32
}

// Scalars is a small struct.
type Scalars struct {
	ID          int64
	Model       string
	Time        float64
	K           int
	Temperature float64
	OK          bool
}

// Order is a record that holds a struct, a list of structs and a list of numbers.
type Order struct {
	ID       uint64
	Address  Address
	Lines    []Line
	Features []int32
}

// Orders is a list of them.
type Orders []Order

// Address is part of an order.
type Address struct {
	City, Street string
	Zip          int32
}

// Line is part of an order.
type Line struct {
	SKU      string
	Quantity int
	Price    float64
}
