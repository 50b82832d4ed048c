package tensor

import (
	"slices"

	"github.com/offband-format/offband/internal/fault"
	"github.com/offband-format/offband/internal/mem"
)

// An axis has n items, which are src bytes apart in a tensor and dst in its copy.
type axis struct{ n, src, dst int }

// A walk visits a tensor's elements in C order, over as few axes as describe them.
type walk struct {
	data  []byte
	first int
	item  int
	axes  []axis // at least one
}

// walk must not be called on an empty tensor.
func (t *Tensor) walk() walk {
	w := walk{data: t.data, first: t.first, item: t.dtype.Size()}
	dst := w.item
	for i, src := range slices.Backward(t.Strides()) {
		n := t.shape[i]
		if last := len(w.axes) - 1; last >= 0 && src == w.axes[last].src*w.axes[last].n {
			w.axes[last].n *= n
		} else if n != 1 {
			w.axes = append(w.axes, axis{n, src, dst})
		}
		dst *= n
	}
	if w.axes == nil {
		w.axes = []axis{{1, w.item, w.item}}
	}
	slices.Reverse(w.axes)
	return w
}

func (w walk) size() int { return w.axes[0].n * w.axes[0].dst }

// narrow returns the walk over n items of axis a, from item start.
func (w walk) narrow(a, start, n int) walk {
	w.axes = slices.Clone(w.axes)
	w.first += start * w.axes[a].src
	w.axes[a].n = n
	return w
}

// split cuts w, in order, into parts of at most limit bytes. One element must fit.
func (w walk) split(limit int, visit func(walk) error) error {
	outer := w.axes[0]
	step := max(limit/outer.dst, 1)
	for i := 0; i < outer.n; i += min(step, outer.n-i) {
		var err error
		if outer.dst <= limit {
			err = visit(w.narrow(0, i, min(step, outer.n-i)))
		} else {
			err = walk{w.data, w.first + i*outer.src, w.item, w.axes[1:]}.split(limit, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyTo shares the longest axis out among threads.
func (w walk) copyTo(dst []byte, threads int) error {
	if !w.within(len(dst)) {
		return fault.Mismatch("the tensor's shape was changed after it was made")
	}
	if threads == 1 {
		w.gather(dst)
		return nil
	}
	a := 0
	for i, x := range w.axes {
		if x.n > w.axes[a].n && w.axes[a].n < 8*threads {
			a = i
		}
	}
	shared := w.axes[a]
	share := (shared.n-1)/threads + 1
	return mem.Parallel((shared.n-1)/share+1, threads, func(i int) error {
		w.narrow(a, i*share, min(share, shared.n-i*share)).gather(dst[i*share*shared.dst:])
		return nil
	})
}

// within is the one bounds check that stands for all those that the kernels leave out.
func (w walk) within(room int) bool {
	var shape, src, dst [MaxRank]int
	n := len(w.axes)
	for i, a := range w.axes {
		if shape[i], src[i], dst[i] = a.n, a.src, a.dst; a.n < 1 {
			return false
		}
	}
	_, _, reads := extent(shape[:n], src[:n], w.first, w.item, len(w.data))
	_, _, writes := extent(shape[:n], dst[:n], 0, w.item, room)
	return reads && writes
}

// gather copies plane by plane. A plane is spanned by the axis along which the
// copy is closest together and the one along which the source is.
func (w walk) gather(dst []byte) {
	outer, run := slices.Clone(w.axes), w.item
	take := func(i int) axis {
		if len(outer) == 0 {
			return axis{n: 1}
		}
		a := outer[i]
		outer = slices.Delete(outer, i, i+1)
		return a
	}
	if last := len(outer) - 1; outer[last].src == run && outer[last].dst == run {
		run *= take(last).n
	}
	columns := take(len(outer) - 1)
	closest := len(outer) - 1
	for i, a := range outer {
		if a.src != 0 && abs(a.src) < abs(outer[closest].src) {
			closest = i
		}
	}
	p := plane{rows: take(closest), columns: columns, run: run}
	p.copyAll(mem.PtrTo(&dst[0]), mem.PtrTo(&w.data[w.first]), outer)
}

func abs(n int) int { return max(n, -n) }

// A plane is rows by columns of runs, each of that many adjacent bytes.
type plane struct {
	rows, columns axis
	run           int
}

func (p *plane) copyAll(dst, src mem.Ptr, outer []axis) {
	if len(outer) == 0 {
		p.copyTiles(dst, src)
		return
	}
	a := outer[0]
	for i := range a.n {
		p.copyAll(dst.Add(uintptr(i*a.dst)), src.Add(uintptr(i*a.src)), outer[1:])
	}
}

// copyTiles transposes in tiles, so that each cache line is used up while it is at hand.
func (p *plane) copyTiles(dst, src mem.Ptr) {
	rows, columns := p.rows, p.columns
	height, width := rows.n, columns.n
	if rows.n > 1 && abs(rows.src) < abs(columns.src) {
		// Rows a power of two apart compete for one set of the cache, so a tile reads few.
		height, width = 1024, max(16, 256/rows.n)
	}
	for i := 0; i < p.rows.n; i += height {
		rows.n = min(height, p.rows.n-i)
		for j := 0; j < p.columns.n; j += width {
			columns.n = min(width, p.columns.n-j)
			copyTile(dst.Add(uintptr(i*rows.dst+j*columns.dst)), src.Add(uintptr(i*rows.src+j*columns.src)), rows, columns, p.run)
		}
	}
}

func copyTile(dst, src mem.Ptr, rows, columns axis, run int) {
	if columns.n < 8 && rows.n > columns.n {
		rows, columns = columns, rows // a short inner loop is all overhead
	}
	switch run {
	case 1:
		copyAs[[1]byte](dst, src, rows, columns)
	case 2:
		copyAs[[2]byte](dst, src, rows, columns)
	case 4:
		copyAs[[4]byte](dst, src, rows, columns)
	case 8:
		copyAs[[8]byte](dst, src, rows, columns)
	case 16:
		copyAs[[2][8]byte](dst, src, rows, columns)
	default:
		for i := range rows.n {
			for j := range columns.n {
				to, from := dst.Add(uintptr(i*rows.dst+j*columns.dst)), src.Add(uintptr(i*rows.src+j*columns.src))
				copy(mem.Slice[byte](to, run), mem.Slice[byte](from, run))
			}
		}
	}
}

func copyAs[E any](dst, src mem.Ptr, rows, columns axis) {
	n, dstStep, srcStep := columns.n, uintptr(columns.dst), uintptr(columns.src)
	for i := range rows.n {
		to, from := dst.Add(uintptr(i*rows.dst)), src.Add(uintptr(i*rows.src))
		var d, s uintptr
		j := n
		for ; j >= 4; j -= 4 {
			a, b := to.Add(d), from.Add(s)
			*mem.As[E](a) = *mem.As[E](b)
			*mem.As[E](a.Add(dstStep)) = *mem.As[E](b.Add(srcStep))
			*mem.As[E](a.Add(2 * dstStep)) = *mem.As[E](b.Add(2 * srcStep))
			*mem.As[E](a.Add(3 * dstStep)) = *mem.As[E](b.Add(3 * srcStep))
			d, s = d+4*dstStep, s+4*srcStep
		}
		for range j {
			*mem.As[E](to.Add(d)) = *mem.As[E](from.Add(s))
			d, s = d+dstStep, s+srcStep
		}
	}
}
