// Command pickles reads the pickles that the Python tests send, and answers with
// what Go made of them.
//
// A message is a count and that many parts, each after its length; the numbers
// are little-endian uint64. A request is a verb, a pickle and its buffers. A
// reply is an error's text, or an empty part and the results.
package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/pickle5"
)

func main() {
	in, out := bufio.NewReader(os.Stdin), bufio.NewWriter(os.Stdout)
	for {
		request, err := receive(in)
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		results, err := answer(string(request[0]), request[1], request[2:])
		reply := append([][]byte{nil}, results...)
		if err != nil {
			reply = [][]byte{[]byte(err.Error())}
		}
		message := binary.LittleEndian.AppendUint64(nil, uint64(len(reply)))
		for _, part := range reply {
			message = append(binary.LittleEndian.AppendUint64(message, uint64(len(part))), part...)
		}
		if _, err := out.Write(message); err != nil || out.Flush() != nil {
			log.Fatal("cannot reply")
		}
	}
}

func receive(in io.Reader) ([][]byte, error) {
	var count, size uint64
	if err := binary.Read(in, binary.LittleEndian, &count); err != nil {
		return nil, err
	}
	parts := make([][]byte, count)
	for i := range parts {
		if err := binary.Read(in, binary.LittleEndian, &size); err != nil {
			return nil, err
		}
		parts[i] = make([]byte, size)
		if _, err := io.ReadFull(in, parts[i]); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func answer(verb string, data []byte, buffers [][]byte) (parts [][]byte, err error) {
	if verb == "from blob" {
		pickle, err := pickle5.Marshal(decode.Parse(data))
		return [][]byte{pickle}, err
	}
	result, err := pickle5.Load(data, pickle5.Buffers(buffers...))
	if err != nil {
		return nil, err
	}
	var first []byte
	switch verb {
	case "blob":
		first, err = encode.Marshal(result.Value)
	case "pickle":
		var stream bytes.Buffer
		err = pickle5.Write(&stream, result.Value)
		first = stream.Bytes()
	case "frames":
		first, err = pickle5.Marshal(result.Value, pickle5.BufferCallback(func(b []byte) { parts = append(parts, b) }))
	case "inert":
		first, err = pickle5.Marshal(result.Value, pickle5.AllowInert())
	case "problems":
		for _, problem := range result.Problems {
			first = fmt.Appendln(first, problem)
		}
	case "instants":
		var times []time.Time
		err = pickle5.Unmarshal(data, &times)
		for _, t := range times {
			first = fmt.Appendln(first, t.Unix())
		}
	case "gopickle":
		first, err = compare(data, result.Value)
	default:
		err = fmt.Errorf("unknown verb %q", verb)
	}
	return append([][]byte{first}, parts...), err
}
