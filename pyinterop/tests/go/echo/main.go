// Command echo reads blobs from its input and answers each with the same value,
// written by Go.
//
// A request is a mode byte (e for eager, l for lazy, v to verify), a length of 8
// bytes and a blob. A reply is a byte that is 1 for success, a length, and the
// new blob or the error's text.
package main

import (
	"encoding/binary"
	"errors"
	"io"
	"log"
	"os"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	_ "github.com/offband-format/offband/table" // so that Verify checks Arrow data
	"github.com/offband-format/offband/value"
)

type head struct {
	Code byte
	Size uint64
}

func main() {
	for {
		if err := serve(os.Stdin, os.Stdout); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
	}
}

func serve(in io.Reader, out io.Writer) error {
	var request head
	if err := binary.Read(in, binary.LittleEndian, &request); err != nil {
		return err
	}
	blob := make([]byte, request.Size)
	if _, err := io.ReadFull(in, blob); err != nil {
		return err
	}
	code := byte(1)
	reply, err := answer(request.Code, blob)
	if err != nil {
		code, reply = 0, []byte(err.Error())
	}
	if err := binary.Write(out, binary.LittleEndian, head{code, uint64(len(reply))}); err != nil {
		return err
	}
	_, err = out.Write(reply)
	return err
}

func answer(mode byte, blob []byte) (reply []byte, err error) {
	var x any
	switch mode {
	case 'v':
		return nil, decode.Verify(blob)
	case 'l':
		x, err = walk(decode.Parse(blob))
	default:
		err = offband.Unmarshal(blob, &x)
	}
	if err != nil {
		return nil, err
	}
	return offband.Marshal(x)
}

// walk rebuilds a value by reaching each of its items separately.
func walk(v decode.Value) (any, error) {
	switch {
	case v.Kind() == decode.KindList:
		return walkList(v)
	case v.Name() == "tuple":
		items, err := walkList(v)
		return value.Tuple(items), err
	case v.Kind() == decode.KindMap:
		return walkMap(v)
	}
	return v.Any()
}

func walkList(v decode.Value) ([]any, error) {
	items := []any{}
	for _, item := range v.Items() {
		x, err := walk(item)
		if err != nil {
			return nil, err
		}
		items = append(items, x)
	}
	return items, nil
}

func walkMap(v decode.Value) (value.Dict, error) {
	entries := value.Dict{}
	for k, item := range v.Entries() {
		key, err := k.Any()
		if err != nil {
			return nil, err
		}
		x, err := walk(item)
		if err != nil {
			return nil, err
		}
		entries = append(entries, value.Item{Key: key, Value: x})
	}
	return entries, nil
}
