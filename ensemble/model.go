package ensemble

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

// A Model is a trained ensemble, with a description of the data that it is for.
type Model struct {
	Members
	data.Info
}

// Freeze returns all of m as one model to save and serve, with its preprocessing and classes.
func (m *Model) Freeze() (*infer.Model, error) {
	return infer.Freeze(m, m.Info)
}

// Members are a classifier that averages their probabilities, weighted by their Alpha.
// They come in the order of training, so the first t are what t rounds would have given.
type Members []Member

// A Member is one network of an ensemble, and what its round measured.
type Member struct {
	Module layers.Module
	Alpha  float64 // its weight in the vote, above 0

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
func (e Members) Forward(x autograd.Value, training bool) autograd.Value {
	if err := e.check(); err != nil {
		panic(err)
	}
	var vote autograd.Value
	var total float64
	for _, m := range e {
		vote = blend(vote, total, m.Module.Forward(x, training), m.Alpha)
		total += m.Alpha
	}
	return vote
}

func (e Members) check() error {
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

// EvaluateEach measures the first member, the first two, and so on up to all of them, on set.
// It runs each once.
func (m *Model) EvaluateEach(ctx context.Context, set data.Dataset) ([]*train.Metrics, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	err := data.CheckLabels(set)
	if err == nil {
		err = m.Check(set.Info())
	}
	if err != nil {
		return nil, fmt.Errorf("ensemble: %w", err)
	}
	var votes tally
	all, labels := make([]*train.Metrics, len(m.Members)), data.Labels(set)
	for t, member := range m.Members {
		logits, err := outputs(ctx, member.Module, set)
		if err == nil {
			all[t], err = votes.add(logits, member.Alpha, labels)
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
