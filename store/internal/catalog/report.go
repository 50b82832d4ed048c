package catalog

import (
	"cmp"
	"os"
	"runtime"
	"slices"
)

// Info describes an object. Package store documents the fields.
type Info struct {
	ID                      uint64
	Name                    string
	Size                    int64
	Holds                   int
	Spilled, Durable, Owned bool
}

// Stats converts to the type of that name in package store.
type Stats struct {
	Objects                                int
	Capacity, Used, Resident, Disk, Spills int64
	Clients, Holds, PID                    int
}

// List describes the sealed objects, in the order of their IDs.
func (c *Catalog) List() []Info {
	infos := make([]Info, 0, c.Stats().Objects)
	c.mu.Lock()
	seen := 0
	for _, o := range c.objects {
		if o.state == sealed {
			infos = append(infos, Info{
				ID: o.id, Name: o.name, Size: o.size, Holds: o.holds,
				Spilled: o.block == nil, Durable: o.durable, Owned: o.owner != nil,
			})
		}
		if seen++; seen%1024 == 0 { // let others in
			_ = c.unlocked(func() error { runtime.Gosched(); return nil })
		}
	}
	c.mu.Unlock()
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.ID, b.ID) })
	return infos
}

// Stats returns the store's totals.
func (c *Catalog) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reclaimLeases() // so that only readers count as holds
	return Stats{
		Objects: c.sealed, Capacity: c.capacity, Used: c.blocks.Used(), Resident: c.Pages.Resident(),
		Disk: c.disk.Used(), Spills: c.spills, Clients: len(c.clients), Holds: c.holds, PID: os.Getpid(),
	}
}
