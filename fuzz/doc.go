// Package fuzz holds the tests of hostile input and failing systems: a fuzz
// target for each parser, inputs that pass each limit, and faults in files.
//
// go test runs the targets on their seeds, and on the past findings in
// testdata. The script run fuzzes each target in turn, and that of the
// command's printers.
package fuzz
