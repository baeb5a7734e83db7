package ensemble

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

// An Ensemble is a classifier that averages its members' probabilities, weighted by
// their Alpha. Members come in the order of training, so e[:t] is the ensemble that t
// rounds would have given.
type Ensemble []Member

// A Member is one network of an ensemble, and what its round measured.
type Member struct {
	Model layers.Module
	Alpha float64 // its weight in the vote, above 0

	History      train.History
	ClassWeights []float64 // in its loss, summing to 1; equal unless the method is ClassBoost
	ClassErrors  []float64 // its own, on the validation set
	Error        float64   // the weighted mean of ClassErrors; for SampleBoost, the weighted training error
	Accuracy     float64   // of the vote up to this member, on the validation set

	// AlwaysHard is the share of classes whose error has been above 1/(2μ) for every
	// member so far, and Bound is the paper's limit on it. Both are 0 unless its proof
	// applies: ClassBoost with PaperRule, μ > 1/2, and so far μ·Error < 1/2 and no class
	// error above 1/μ.
	AlwaysHard, Bound float64
}

// Forward returns the logarithms of the vote's probabilities. They serve as logits:
// their softmax is the vote.
func (e Ensemble) Forward(x autograd.Value, training bool) autograd.Value {
	if err := e.check(); err != nil {
		panic(err)
	}
	var vote autograd.Value
	var total float64
	for _, m := range e {
		vote = blend(vote, total, m.Model.Forward(x, training), m.Alpha)
		total += m.Alpha
	}
	return vote
}

func (e Ensemble) check() error {
	if len(e) == 0 {
		return errors.New("ensemble: there are no members")
	}
	for t, m := range e {
		if !(m.Alpha > 0) || math.IsInf(m.Alpha, 0) {
			return fmt.Errorf("ensemble: member %d: Alpha is %v, want a finite number above 0", t+1, m.Alpha)
		}
	}
	return nil
}

// blend adds logits of weight alpha to a vote of weight total. It stays with logarithms,
// so a class that every member rules out still has a finite score.
func blend(vote autograd.Value, total float64, logits autograd.Value, alpha float64) autograd.Value {
	if total == 0 {
		return logits.LogSoftmax(1)
	}
	a := vote.Shift(float32(math.Log(total / (total + alpha))))
	b := logits.LogSoftmax(1).Shift(float32(math.Log(alpha / (total + alpha))))
	return a.Maximum(b).Add(a.Sub(b).Abs().Neg().Softplus()) // log(exp(a) + exp(b))
}

// Evaluate measures e[:1], e[:2] and so on up to e on set. It runs each member once.
func (e Ensemble) Evaluate(ctx context.Context, set data.Dataset) ([]*train.Metrics, error) {
	if err := e.check(); err != nil {
		return nil, err
	}
	var votes tally
	all := make([]*train.Metrics, len(e))
	for t, m := range e {
		logits, err := outputs(ctx, m.Model, set)
		if err == nil {
			all[t], err = votes.add(logits, m.Alpha, labels(set))
		}
		if err != nil {
			return nil, fmt.Errorf("ensemble: member %d: %w", t+1, err)
		}
	}
	return all, nil
}

// A tally is the vote on one data set, as members join.
type tally struct {
	vote  *tensor.Tensor
	total float64
}

// add counts a member's logits, and measures the new vote.
func (t *tally) add(logits *tensor.Tensor, alpha float64, labels []int) (*train.Metrics, error) {
	tape := autograd.NewTape()
	tape.NoGrad = true
	var vote autograd.Value
	if t.vote != nil {
		vote = tape.Input(t.vote)
	}
	t.vote = blend(vote, t.total, tape.Input(logits), alpha).Tensor()
	t.total += alpha
	m := new(train.Metrics)
	return m, m.Add(t.vote, labels)
}
