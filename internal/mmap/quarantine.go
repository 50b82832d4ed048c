package mmap

import (
	"math/bits"
	"sync"
)

// Reserved addresses cost page tables and address space, so both the number of
// regions and their total size are bounded.
const (
	maxRegions = 1024
	maxBytes   = 1 << (16 + bits.UintSize*3/8) // 1 TiB, or 256 MiB with 32-bit addresses
)

// A quarantine keeps the addresses of the latest closed mappings reserved and
// unreadable. The system would give them to the very next mapping, and a stale
// slice would then show another file's bytes instead of faulting.
type quarantine struct {
	mu      sync.Mutex
	regions [][]byte // oldest first
	bytes   uint64
}

var closed quarantine

func (q *quarantine) add(region []byte) error {
	if reserved, err := revoke(region); !reserved {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.regions = append(q.regions, region)
	q.bytes += uint64(len(region))
	// Under a limit on addresses, the Go heap needs them too, and cannot ask for them back.
	spare := addressLimit() / 8
	for len(q.regions) > maxRegions || q.bytes > maxBytes && len(q.regions) > 1 || q.bytes > spare {
		q.releaseOldest()
	}
	return nil
}

// makeRoom calls allocate, and gives up reserved addresses while it lacks room.
func (q *quarantine) makeRoom(allocate func() ([]byte, error)) ([]byte, error) {
	region, err := allocate()
	if !outOfRoom(err) {
		return region, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for outOfRoom(err) && len(q.regions) > 0 {
		q.releaseOldest()
		region, err = allocate()
	}
	return region, err
}

func (q *quarantine) releaseOldest() {
	release(q.regions[0])
	q.bytes -= uint64(len(q.regions[0]))
	q.regions[0] = nil
	q.regions = q.regions[1:]
}
