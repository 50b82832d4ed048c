// Package npy reads and writes numpy's .npy and .npz files.
package npy

import (
	"bytes"
	"errors"
	"strings"

	"github.com/offband-format/offband/foreign/internal/source"
	"github.com/offband-format/offband/format"
)

const extension = ".npy"

// Is reports whether data starts as a .npy file does.
func Is(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// Read returns the array in a .npy file.
func Read(s *source.Source, data []byte) (any, error) { return read(s, data, data) }

func read(s *source.Source, head, data []byte) (array any, err error) {
	text, body, err := cutHeader(head, data)
	if err != nil {
		return nil, err
	}
	// A parsed header takes some tens of times the room of its text.
	if err := s.Budget.SpendEach(len(strings.TrimRight(text, " \n")), 16); err != nil {
		return nil, err
	}
	h, err := parseHeader(text)
	if err != nil {
		return nil, format.Corrupt("the .npy header is not valid: %w", err)
	}
	if h.objects {
		array, body, err = s.Unpickle(body)
	} else {
		array, body, err = s.Tensor(body, h.dtype, h.shape, h.order)
	}
	if err != nil {
		return nil, err
	}
	if Is(body) {
		return nil, errors.New("several arrays were saved one after another, and a file must hold one value: save them with numpy.savez")
	}
	s.Ignore(body, "the array")
	return array, nil
}
