package optim

import "math"

// A Schedule gives the factor for [Optimizer.SetRateFactor] at one step of a
// run of total steps, counting from 0. It holds no state, so a resumed run
// needs only its step.
type Schedule func(step, total int) float64

// Cosine is the [Schedule] that falls from 1 towards 0 along half a cosine.
func Cosine(step, total int) float64 {
	if step >= total {
		return 0
	}
	return (1 + math.Cos(math.Pi*float64(step)/float64(total))) / 2
}

// StepDecay returns a schedule that starts at 1 and is multiplied by gamma at
// each milestone, given as a fraction of the run. StepDecay(0.1, 0.5, 0.75)
// divides the rate by ten at epochs 150 and 225 of 300.
func StepDecay(gamma float64, milestones ...float64) Schedule {
	return func(step, total int) float64 {
		factor := 1.0
		for _, m := range milestones {
			if step >= stepAt(m, total) {
				factor *= gamma
			}
		}
		return factor
	}
}

// Warmup returns a schedule that rises linearly to 1 over the given fraction of
// the run, then runs the whole of next over the remaining steps. With a nil next
// it stays at 1.
func Warmup(fraction float64, next Schedule) Schedule {
	return func(step, total int) float64 {
		switch n := stepAt(fraction, total); {
		case step < n:
			return float64(step+1) / float64(n)
		case next == nil:
			return 1
		default:
			return next(step-n, total-n)
		}
	}
}

func stepAt(fraction float64, total int) int {
	return int(math.Round(fraction * float64(total)))
}
