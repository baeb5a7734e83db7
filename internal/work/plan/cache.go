package plan

import "sync"

// A cache keeps the schedules that were used last, within bounds on their number and on
// their slots, which are most of their memory.
type cache struct {
	mu        sync.Mutex
	schedules map[Sizes]*schedule
	slots     int
	clock     uint64
}

const (
	minSchedules = 4 // all that one call needs
	maxSchedules = 2 * maxSlice
	maxSlots     = 1 << 17
)

func (c *cache) get(sizes Sizes) *schedule {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.schedules[sizes]
	if c.clock++; s != nil {
		s.used = c.clock
	}
	return s
}

func (c *cache) put(sizes Sizes, s *schedule) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.schedules[sizes] != nil {
		return // another call was first
	}
	c.schedules[sizes], c.slots, s.used = s, c.slots+s.slots, c.clock
	for len(c.schedules) > maxSchedules || len(c.schedules) > minSchedules && c.slots > maxSlots {
		oldest := sizes
		for key, other := range c.schedules {
			if oldest == sizes || key != sizes && other.used < c.schedules[oldest].used {
				oldest = key
			}
		}
		c.slots -= c.schedules[oldest].slots
		delete(c.schedules, oldest)
	}
}
