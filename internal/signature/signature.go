// Package signature names the formats that are often given to the wrong reader.
package signature

import "strings"

var formats = []struct {
	what   string
	starts []string
}{
	{"an offband blob", []string{"\x89OFB\r\n\x1a\n"}},
	{"a torch checkpoint, .npz or other zip file", []string{"PK\x03\x04"}},
	{"a .npy file", []string{"\x93NUMPY"}},
	{"an Arrow file", []string{"ARROW1"}},
	{"a compressed file", []string{"\x1f\x8b", "x\x01", "x^", "x\x9c", "x\xda", "BZh", "\xfd7zXZ", "(\xb5/\xfd"}},
}

// Of guesses a format from the first bytes of data, for an error message. It
// returns "" if it cannot tell.
func Of(data []byte) string {
	head := string(data[:min(len(data), 10)])
	if strings.HasSuffix(head, "\x00\x00\x00\x00{\"") { // the top of a 64-bit length, then JSON
		return "a safetensors file"
	}
	for _, f := range formats {
		for _, start := range f.starts {
			if strings.HasPrefix(head, start) {
				return f.what
			}
		}
	}
	return ""
}
