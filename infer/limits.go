package infer

import (
	"cmp"
	"errors"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/plan"
	"github.com/quern/quern/internal/strided"
	"github.com/quern/quern/tensor/tensorio"
)

// Limits caps what a model may take. Each is checked before the memory is
// allocated or the work begun. Zero means the default. Limits are not saved.
type Limits struct {
	// Weights is the most bytes of weights that a file may hold, by default 1 GiB.
	// What loading derives from them, such as packed filters, is in proportion.
	Weights int
	// Nodes is the most operations that a file may hold, by default 32,768.
	Nodes int

	// Threads is the most threads that run the network at once, by default GOMAXPROCS.
	// A call alone uses them all, and concurrent calls share them. Preparing images is
	// apart from that: each call does it on up to as many threads.
	Threads int
	// Workspace is the most bytes that all calls together hold for values between
	// layers, by default 1 GiB. Only what they need is allocated. A call that would
	// exceed it waits for its turn, and one that could never fit is refused.
	Workspace int
	// Work is the most multiply-adds that one sample may take, with other steps
	// counted by their time. The default, 10¹², is about half a minute of one core.
	Work int64
}

const (
	defaultWorkspace = 1 << 30
	defaultWork      = 1e12
)

// ErrTooLarge is wrapped by the error for a model or a call that is over one of
// its [Limits]. The message names which.
var ErrTooLarge = tensorio.ErrTooLarge

func (l Limits) check() error {
	if min(l.Weights, l.Nodes, l.Threads, l.Workspace) < 0 || l.Work < 0 {
		return errors.New("a model's limits cannot be negative")
	}
	return nil
}

// WithLimits returns a model that shares m's weights, and whose calls count against
// the given limits instead of m's. Weights and Nodes apply only to loading.
func (m *Model) WithLimits(limits Limits) (*Model, error) {
	if err := limits.check(); err != nil {
		return nil, err
	}
	c := *m
	c.start(m.executor.Program, limits)
	return &c, nil
}

func (m *Model) start(p *plan.Program, l Limits) {
	m.limits, m.executor = l, plan.NewExecutor(p, l.Threads, cmp.Or(l.Workspace, defaultWorkspace), cmp.Or(l.Work, defaultWork))
}

// resultShapes returns the shapes of a batch's results, if they fit in memory along with
// its workspace and so many more floats. They are the caller's, so a small Workspace does
// not refuse them.
func (m *Model) resultShapes(batch int, more float64) ([][]int, error) {
	shapes, workspace, err := m.executor.Needs(batch)
	if err != nil {
		return nil, err
	}
	floats := more + float64(workspace)
	for _, shape := range shapes {
		floats += float64(strided.Len(shape))
	}
	if limit := max(m.limits.Workspace, defaultWorkspace); 4*floats > float64(limit) {
		return nil, frozen.Exceeds("Workspace", limit, "a batch of %d needs %.0f bytes with its results", batch, 4*floats)
	}
	return shapes, nil
}
