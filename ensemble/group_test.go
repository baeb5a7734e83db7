package ensemble

import (
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quern/quern/internal/testing/grouptest"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/train"
)

// together fits on each of size ranks, with settings that change makes its own. It checks
// that all get the same ensemble.
func together(t *testing.T, size int, c Config, change func(rank int, c *Config, build *Builder)) (Members, []error) {
	t.Helper()
	all, errs := make([]Members, size), make([]error, size)
	grouptest.Run(t, size, func(g *grouptest.Rank) {
		c, build := c, Builder(small)
		if c.Train.Group = g; g.Rank() > 0 && c.Train.Checkpoint != "" {
			c.Train.Checkpoint = filepath.Join(c.Train.Checkpoint, "\x00 out of reach")
		}
		change(g.Rank(), &c, &build)
		all[g.Rank()], errs[g.Rank()] = members(t.Context(), build, blobs(1), c)
	})
	if slices.ContainsFunc(all, func(e Members) bool { return !same(e, all[0]) }) {
		t.Error("the ranks have different ensembles")
	}
	return all[0], errs
}

func TestRanksMatchOneProcess(t *testing.T) {
	for _, method := range methods {
		// Three ranks are stopped by one of them in the second member, and two finish.
		c, _ := resumable(t, method)
		c.Train.OnStep = nil
		e, errs := together(t, 3, c, func(rank int, c *Config, _ *Builder) {
			steps := 0
			c.Train.OnStep = func(train.Progress) error {
				if steps++; rank == 1 && steps == 8 {
					return train.Stop
				}
				return nil
			}
		})
		if err := errors.Join(errs...); err != nil || len(e) != 1 {
			t.Fatalf("%s stopped with %d members: %v", method, len(e), err)
		}
		var steps [2]int
		e, errs = together(t, 2, c, func(rank int, c *Config, _ *Builder) {
			c.Train.OnStep = func(train.Progress) error { steps[rank]++; return nil }
		})
		if err := errors.Join(errs...); err != nil || len(e) != 3 || steps != [2]int{10, 10} {
			t.Fatalf("%s resumed to %d members in %v steps: %v", method, len(e), steps, err)
		}

		want := must.Get(members(t.Context(), small, blobs(1), quick(method)))
		a, b := must.Get(train.Outputs(t.Context(), e, blobs(3))), must.Get(train.Outputs(t.Context(), want, blobs(3)))
		if d := a.Sub(b).Abs().Max().At(); !(d <= 1e-4*b.Abs().Max().At()) || math.Abs(e[2].Alpha-want[2].Alpha) > 1e-4 {
			t.Errorf("%s: the vote is off by %v, and the last α is %v for %v", method, d, e[2].Alpha, want[2].Alpha)
		}
	}
}

func TestOneRankEndsAll(t *testing.T) {
	for text, change := range map[string]func(*Config, *Builder){
		"mu was 0.7 and is now 0.6":  func(c *Config, _ *Builder) { c.Mu = 0.6 },
		"Members was 3 and is now 2": func(c *Config, _ *Builder) { c.Members = 2 },
		"need a Validation set":      func(c *Config, _ *Builder) { c.Train.Validation = nil },
		"enough":                     func(c *Config, _ *Builder) { c.OnMember = func(Members) error { return errors.New("enough") } },
		"no second": func(_ *Config, build *Builder) {
			*build = func(index int, rng *rand.Rand) (layers.Module, error) {
				if index == 1 {
					return nil, errors.New("no second")
				}
				return small(index, rng)
			}
		},
	} {
		_, errs := together(t, 2, quick(""), func(rank int, c *Config, build *Builder) {
			if rank == 1 {
				change(c, build)
			}
		})
		must.Fail(t, errs[0], text)
		must.Fail(t, errs[1], text)
	}
}
