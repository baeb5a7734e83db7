package parallel

import "slices"

// A Script keeps the loops of a function, to run them again without it. The other threads
// then need not wait while the caller works them out, and the jobs stay in their
// caches. The zero Script is empty.
type Script struct {
	setting
	loops []scripted
	spare []doer // jobs of earlier loops, so that keeping others allocates nothing
}

// A setting is what a function's loops follow from, besides its own arguments.
type setting struct {
	threads, floats int
	top             Mark
}

type scripted struct {
	n   int
	job doer
	top Mark // the scratch below it is the loop's
}

// Run calls f, or runs the loops that f ran the last time. So f must write nothing but in loops of
// [For], whose jobs may point to r's floats, and to no other memory of r's. The caller must
// Forget when f's arguments change.
func (s *Script) Run(r *Runner, f func()) {
	now := setting{r.Threads(), len(r.floats), r.top}
	if s.setting == now {
		defer r.Release(r.top)
		for _, l := range s.loops {
			r.top = l.top
			r.run(l.n, l.job)
		}
		return
	}
	s.Forget()
	r.script = s
	defer func() { r.script = nil }()
	f()
	if r.Threads() == now.threads { // or else f may have divided its work for others
		s.setting = now
	}
}

// Forget has the next Run call its function.
func (s *Script) Forget() {
	for _, l := range s.loops {
		s.spare = append(s.spare, l.job)
	}
	s.setting, s.loops = setting{}, s.loops[:0]
}

// keep adds a loop to r's script, and returns its copy of the job.
func keep[J any, P Job[J]](r *Runner, n int, job *J) P {
	s := r.script
	var kept P
	if i := slices.IndexFunc(s.spare, func(d doer) bool { _, ok := d.(P); return ok }); i >= 0 {
		kept = s.spare[i].(P)
		s.spare = slices.Delete(s.spare, i, i+1)
	} else {
		kept = new(J)
	}
	*kept, s.loops = *job, append(s.loops, scripted{n, kept, r.top})
	return kept
}
