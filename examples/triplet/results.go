package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/train"
	"github.com/quern/quern/triplet"
	"github.com/quern/quern/vision"
)

const voters = 5 // the k of k-NN

var recallAt = []int{1, 2, 4, 8}

// A score is how one embedding does on the test set, in percent.
type score struct {
	Name    string             `json:"name"`
	Error   percent            `json:"error"` // of the nearest centre
	KNN     percent            `json:"knn_error"`
	Recall  map[string]percent `json:"recall"`
	MAPAtR  percent            `json:"map_at_r"`
	gallery data.Embeddings
	test    data.Embeddings
}

type results struct {
	score
	Baselines []score `json:"baselines"`
}

// measure scores the trained embedder, the raw pixels and any untuned backbone.
func (x *experiment) measure(ctx context.Context, c *triplet.Model) (r results, err error) {
	x.logf("testing on %d images", x.test.input.Len())
	if r.score, err = newScore(ctx, "triplet", c.Head().Embedder, c.Gallery, x.test.input); err != nil {
		return r, err
	}
	if x.backbone != nil {
		s, err := baseline(ctx, "untuned backbone", layers.UnitLength{}, x.gallery.input, x.test.input)
		if err != nil {
			return r, err
		}
		r.Baselines = append(r.Baselines, s)
	}
	s, err := baseline(ctx, "raw pixels", pixels(*x.test.images.Info().Preprocess), x.gallery.images, x.test.images)
	r.Baselines = append(r.Baselines, s)
	return r, err
}

// pixels returns the embedder that only shrinks large images to 32 pixels a side.
func pixels(p vision.Preprocess) layers.Module {
	if max(p.Height, p.Width) <= 32 {
		return layers.Identity{}
	}
	return layers.AdaptiveAvgPool2d{Height: min(p.Height, 32), Width: min(p.Width, 32)}
}

func baseline(ctx context.Context, name string, embedder layers.Module, gallery, test data.Dataset) (score, error) {
	embedded, err := train.Embed(ctx, embedder, gallery)
	if err != nil {
		return score{}, err
	}
	return newScore(ctx, name, embedder, embedded, test)
}

func newScore(ctx context.Context, name string, embedder layers.Module, gallery data.Embeddings, test data.Dataset) (s score, err error) {
	if s.test, err = train.Embed(ctx, embedder, test); err != nil {
		return s, err
	}
	s.Name, s.gallery = name, gallery
	s.Error = wrong(triplet.Classify(triplet.Centres(gallery), s.test.Vectors, 1), s.test.Labels)
	s.KNN = wrong(triplet.Classify(gallery, s.test.Vectors, voters), s.test.Labels)
	retrieval := triplet.Retrieve(s.test, recallAt...)
	s.MAPAtR, s.Recall = percent(100*retrieval.MAPAtR), map[string]percent{}
	for k, share := range retrieval.Recall {
		s.Recall[fmt.Sprint(k)] = percent(100 * share)
	}
	return s, nil
}

func wrong(answers, labels []int) percent {
	n := 0
	for i, label := range labels {
		if answers[i] != label {
			n++
		}
	}
	return 100 * percent(n) / percent(len(labels))
}

// A percent is written to JSON without the noise of binary fractions, and as null for NaN.
type percent float64

func (p percent) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(p)) {
		return []byte("null"), nil
	}
	return json.Marshal(math.Round(float64(p)*1e4) / 1e4)
}

func (r results) write(w io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(r)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%-18s %17s    %s\n%-18s %8s %6d-NN", "", "test error, %", "search within the test set, %", "", "centre", voters)
	for _, k := range recallAt {
		fmt.Fprintf(&b, " %7s", fmt.Sprint("R@", k))
	}
	b.WriteString("   MAP@R\n")
	for _, s := range append([]score{r.score}, r.Baselines...) {
		fmt.Fprintf(&b, "%-18s %8.2f %9.2f", s.Name, s.Error, s.KNN)
		for _, k := range recallAt {
			fmt.Fprintf(&b, " %7.2f", s.Recall[fmt.Sprint(k)])
		}
		fmt.Fprintf(&b, " %7.2f\n", s.MAPAtR)
	}
	b.WriteString("\nThe paper's errors, at full size: MNIST 0.22, CIFAR-10 4.28, SVHN 1.81.\n")
	_, err := io.WriteString(w, b.String())
	return err
}
