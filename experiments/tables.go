package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/quern/quern/internal/edges/program"
)

// A figure is one number that a trial measured.
type figure struct {
	Table  string `json:",omitempty"` // empty for the experiment's main one
	Column string
	Value  float64
}

func percent(column string, share float64) figure {
	return figure{Column: column, Value: program.Percent(share)}
}

// A table collects figures. Its rows and columns come in the order of their first ones.
type table struct {
	Title   string                          `json:"title"`
	Values  map[string]map[string][]float64 `json:"values"` // by row, column and seed
	rows    []string
	columns []string
	against []string // the rows that the first column is compared with
}

type tables []*table

// add records a row's figures for the next seed.
func (ts *tables) add(mainTitle, row string, figures []figure) {
	for _, f := range figures {
		title := cmp.Or(f.Table, mainTitle)
		at := slices.IndexFunc(*ts, func(t *table) bool { return t.Title == title })
		if at < 0 {
			at, *ts = len(*ts), append(*ts, &table{Title: title, Values: map[string]map[string][]float64{}})
		}
		t := (*ts)[at]
		if t.Values[row] == nil {
			t.rows, t.Values[row] = append(t.rows, row), map[string][]float64{}
		}
		if !slices.Contains(t.columns, f.Column) {
			t.columns = append(t.columns, f.Column)
		}
		t.Values[row][f.Column] = append(t.Values[row][f.Column], f.Value)
	}
}

// String gives means over the seeds. The ± of a figure is its standard deviation, and that of a
// difference is its standard error, paired by seed.
func (ts tables) String() string {
	var b strings.Builder
	for _, t := range ts {
		w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
		line := func(cells []string) { _, _ = fmt.Fprintln(w, strings.Join(cells, "\t")+"\t") }
		against := slices.DeleteFunc(slices.Clone(t.against), func(base string) bool { return t.Values[base] == nil })
		header := append([]string{t.Title}, t.columns...)
		for _, base := range against {
			header = append(header, "against "+base)
		}
		line(header)
		for _, row := range t.rows {
			cells := []string{row}
			for _, column := range t.columns {
				cells = append(cells, summary("%.2f", t.Values[row][column], 1))
			}
			for _, base := range against {
				a, b := t.Values[row][t.columns[0]], t.Values[base][t.columns[0]]
				cells = append(cells, summary("%+.2f", floats.SubTo(make([]float64, len(a)), a, b), len(a)))
			}
			line(cells)
		}
		_ = w.Flush()
		b.WriteByte('\n')
	}
	return b.String()
}

// summary returns the mean of values, and the deviation of a mean of n of them.
func summary(format string, values []float64, n int) string {
	switch len(values) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf(format, values[0])
	}
	mean, deviation := stat.MeanStdDev(values, nil)
	return fmt.Sprintf(format+" ± %.2f", mean, stat.StdErr(deviation, float64(n)))
}
