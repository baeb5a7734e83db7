package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/quern/quern/domain"
)

type results struct {
	tasks      []task
	methods    []domain.Method
	accuracies map[domain.Method][]float64 // in percent, by task
	published  []published
	layers     []layerResult
}

// A layerResult has the mean accuracies with the features of one layer.
type layerResult struct {
	Layer    string  `json:"layer"`
	Features int     `json:"features"`
	Source   float64 `json:"source"`
	SDTM     float64 `json:"sdtm"`
}

func mean(values []float64) (m float64) {
	for _, v := range values {
		m += v / float64(len(values))
	}
	return round(m)
}

func round(percent float64) float64 { return math.Round(percent*1e4) / 1e4 }

// initials abbreviates the tasks' domains: by their first letters if those differ, or else by number.
func (r *results) initials() (short map[*samples]string, legend string) {
	var domains []*samples
	for _, t := range r.tasks {
		for _, d := range []*samples{t.source, t.target} {
			if !slices.Contains(domains, d) {
				domains = append(domains, d)
			}
		}
	}
	letters := make([]string, len(domains))
	for i, d := range domains {
		first := []rune(d.name)[0]
		if letters[i] = string(unicode.ToUpper(first)); !unicode.IsLetter(first) || slices.Contains(letters[:i], letters[i]) {
			letters = nil
			break
		}
	}
	short = map[*samples]string{}
	var entries []string
	for i, d := range domains {
		if short[d] = strconv.Itoa(i + 1); letters != nil {
			short[d] = letters[i]
		}
		entries = append(entries, fmt.Sprintf("%s is %q", short[d], d.name))
	}
	return short, strings.Join(entries, ", ")
}

func (r *results) tables() string {
	if len(r.tasks) == 0 {
		return "No target has labels, so there is no accuracy to show.\n"
	}
	var b strings.Builder
	row := func(name string, values []float64, mean float64) {
		fmt.Fprintf(&b, "%-20s", name)
		for _, v := range values {
			fmt.Fprintf(&b, "%7.2f", v)
		}
		fmt.Fprintf(&b, "%*.2f\n", 8+7*(len(r.tasks)-len(values)), mean)
	}

	short, legend := r.initials()
	fmt.Fprintf(&b, "%s\n\n%-20s", legend, "Accuracy (%)")
	for _, t := range r.tasks {
		fmt.Fprintf(&b, "%7s", short[t.source]+"→"+short[t.target])
	}
	fmt.Fprintf(&b, "%8s\n", "mean")
	for _, method := range r.methods {
		row(string(method), r.accuracies[method], mean(r.accuracies[method]))
	}
	if len(r.published) > 0 {
		b.WriteString("\nPublished\n")
	}
	for _, p := range r.published {
		row(p.name, p.tasks, p.mean)
	}

	if len(r.layers) > 0 {
		fmt.Fprintf(&b, "\n%-28s%10s%8s%8s\n", "Mean accuracy (%) by layer", "features", domain.SourceOnly, domain.SDTM)
	}
	for _, l := range r.layers {
		fmt.Fprintf(&b, "%-28s%10d%8.2f%8.2f\n", l.Layer, l.Features, l.Source, l.SDTM)
	}
	return b.String()
}

func (r *results) writeJSON(w io.Writer) error {
	type taskResult struct {
		Source   string                    `json:"source"`
		Target   string                    `json:"target"`
		Accuracy map[domain.Method]float64 `json:"accuracy"`
	}
	means, tasks := map[domain.Method]float64{}, make([]taskResult, len(r.tasks))
	for i, t := range r.tasks {
		tasks[i] = taskResult{t.source.name, t.target.name, map[domain.Method]float64{}}
		for method, accuracies := range r.accuracies {
			means[method], tasks[i].Accuracy[method] = mean(accuracies), round(accuracies[i])
		}
	}
	return json.NewEncoder(w).Encode(struct {
		Mean   map[domain.Method]float64 `json:"mean"`
		Tasks  []taskResult              `json:"tasks"`
		Layers []layerResult             `json:"layers,omitempty"`
	}{means, tasks, r.layers})
}
