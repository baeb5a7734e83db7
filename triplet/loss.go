package triplet

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/internal/gradients/nearest"
	"github.com/quern/quern/tensor"
)

// Loss is the triplet loss with hard mining. Each image in turn is the anchor, and each
// of its farthest positives (images of its class) is crossed with each of its nearest
// negatives. The zero value is the paper's best: 2×2, with class centres.
type Loss struct {
	Positives, Negatives int     // 0 means 2
	Margin               float32 // 0 means 0.5, which suits embeddings of length 1
	// NoCentres measures distances from the anchor itself, not from the mean of its
	// class in the batch. That is the classic loss, and collapses more easily.
	NoCentres bool
}

// Loss returns the mean of max(0, d(centre, positive) - d(centre, negative) + Margin)
// for embeddings (batch, length), where d is the Euclidean distance. Anchors use as many
// partners as the batch has; if none has both kinds, the loss is 0.
func (l Loss) Loss(embeddings autograd.Value, labels []int) autograd.Value {
	if err := l.validate(); err != nil {
		panic(err)
	}
	if embeddings.Rank() != 2 || embeddings.Dim(0) != len(labels) {
		panic(fmt.Errorf("triplet: embeddings of shape %v are not a row for each of %d labels", embeddings.Shape(), len(labels)))
	}
	l = l.withDefaults()
	anchors := make([]int, len(labels))
	for i := range anchors {
		anchors[i] = i
	}
	vectors := embeddings.Tensor()
	return l.over(embeddings, labels, l.mine(nearest.Centre(vectors), vectors, labels, anchors))
}

func (l Loss) withDefaults() Loss {
	l.Positives, l.Negatives, l.Margin = cmp.Or(l.Positives, 2), cmp.Or(l.Negatives, 2), cmp.Or(l.Margin, 0.5)
	return l
}

func (l Loss) validate() error {
	switch {
	case l.Positives < 0 || l.Negatives < 0:
		return fmt.Errorf("triplet: Positives (%d) and Negatives (%d) cannot be negative", l.Positives, l.Negatives)
	case !(l.Margin >= 0 && l.Margin <= math.MaxFloat32):
		return fmt.Errorf("triplet: Margin is %v, want a finite number above 0", l.Margin)
	}
	return nil
}

// A group is an anchor and the partners that were mined for it, as rows.
type group struct {
	anchor               int
	positives, negatives []int
}

func (g group) partners() []int { return slices.Concat(g.positives, g.negatives) }

// mine finds the hardest partners of each anchor among vectors, of which s was made.
func (l Loss) mine(s nearest.Centred, vectors *tensor.Tensor, labels, anchors []int) []group {
	groups := make([]group, len(anchors))
	var own []int // the other rows of an anchor's class
	var distances []float32
	s.Scan(vectors.Gather(0, anchors), func(i int, scores []float32) {
		anchor := anchors[i]
		own, distances = own[:0], distances[:0]
		for row, label := range labels {
			if label != labels[anchor] {
				continue
			}
			if row != anchor {
				own, distances = append(own, row), append(distances, -scores[row])
			}
			scores[row] = float32(math.Inf(-1))
		}
		positives := nearest.Top(distances, l.Positives)
		for k, at := range positives {
			positives[k] = own[at]
		}
		groups[i] = group{anchor, positives, nearest.Top(scores, min(l.Negatives, len(labels)-len(own)-1))}
	})
	return groups
}

// over returns the mean loss of the groups' triplets.
func (l Loss) over(embeddings autograd.Value, labels []int, groups []group) autograd.Value {
	var anchors, partners []int // the two ends of each distance, which triplets share
	var near, far []int         // each triplet's two distances
	for _, g := range groups {
		first := len(partners)
		for _, row := range g.partners() {
			anchors, partners = append(anchors, g.anchor), append(partners, row)
		}
		for p := range g.positives {
			for n := range g.negatives {
				near, far = append(near, first+p), append(far, first+len(g.positives)+n)
			}
		}
	}
	if len(near) == 0 {
		return embeddings.Scale(0).Sum()
	}
	from := embeddings
	if !l.NoCentres {
		from = embeddings.Tape().Input(averaging(labels)).MatMul(embeddings)
	}
	// The shift gives a distance of zero a gradient of zero instead of NaN.
	d := from.Gather(0, anchors).Sub(embeddings.Gather(0, partners)).Pow(2).Sum(1).Shift(1e-12).Sqrt()
	return d.Gather(0, near).Sub(d.Gather(0, far)).Shift(l.Margin).ReLU().Mean()
}

// averaging returns the matrix that replaces each row by the mean of its class.
func averaging(labels []int) *tensor.Tensor {
	n := len(labels)
	weights := make([]float32, n*n)
	for _, rows := range byClass(labels) {
		for _, i := range rows {
			for _, j := range rows {
				weights[i*n+j] = 1 / float32(len(rows))
			}
		}
	}
	return tensor.From(weights, n, n)
}
