package encode

import "github.com/offband-format/offband/internal/mem"

// A column of many rows is filled on several threads, each taking a stretch of
// the rows. Only loops that call none of the program's methods run that way.

// A stretch is the rows from first up to end, whose items start at start.
type stretch struct {
	first, end int
	start      int64
}

// Putting a row in a column takes about as long as copying this many bytes.
const rowWork = 64

// stretches cuts n rows into a stretch for each thread that they are worth.
func stretches(n int) []stretch {
	list := make([]stretch, mem.Threads(int64(n)*rowWork))
	for i := range list {
		list[i] = stretch{first: n / len(list) * i, end: n / len(list) * (i + 1)}
	}
	list[len(list)-1].end = n
	return list
}

// each runs job on every stretch. Only a fault on the rows' memory fails it.
func each(list []stretch, job func(*stretch)) error {
	if len(list) == 1 {
		job(&list[0])
		return nil
	}
	return mem.Parallel(len(list), len(list), func(i int) error { job(&list[i]); return nil })
}

// measure cuts up rows that are strings or slices, and returns their total length too.
func measure(r rows) (list []stretch, total int64, err error) {
	list = stretches(r.Len)
	err = each(list, func(s *stretch) { s.start = r.totalLength(s.first, s.end) })
	for i := range list {
		list[i].start, total = total, total+list[i].start
	}
	return list, total, err
}

func (r rows) totalLength(first, end int) (total int64) {
	for i := first; i < end; i++ {
		total += int64(len(*mem.As[string](r.at(i))))
	}
	return total
}
