package domain

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/quern/quern/data"
)

// checkLabels reports what keeps f from being a source.
func checkLabels(f data.Embeddings) error {
	if len(f.Labels) != f.Vectors.Dim(0) {
		return fmt.Errorf("domain: the source has %d rows and %d labels, want one for each", f.Vectors.Dim(0), len(f.Labels))
	}
	if len(f.Classes) < 2 {
		return fmt.Errorf("domain: the source needs at least 2 classes, and names %d", len(f.Classes))
	}
	seen := make([]bool, len(f.Classes))
	for i, label := range f.Labels {
		if label < 0 || label >= len(seen) {
			return fmt.Errorf("domain: row %d of the source has the label %d, want 0 to %d", i, label, len(seen)-1)
		}
		seen[label] = true
	}
	if class := slices.Index(seen, false); class >= 0 {
		return fmt.Errorf("domain: the source has no row of the class %q", f.Classes[class])
	}
	return nil
}

// LabelsIn returns the labels of f as indices into another domain's classes, to score a
// model's predictions by. Classes are matched by name, and a row of a class that is not
// among them gets [data.Unlabelled]. Classes that are numbers are first shifted by one,
// if one domain counts from 0, the other does not, and only then does one hold all the
// classes of the other.
//
// Unless the two have the same classes, note is a line that says how they differ. Show
// it to the user.
func LabelsIn(f data.Embeddings, classes []string) (labels []int, note string) {
	if f.Labels == nil {
		return nil, ""
	}
	own, how := f.Classes, ""
	if zero := slices.Contains(own, "0"); zero != slices.Contains(classes, "0") && !nested(own, classes) {
		by := -1
		if zero {
			by = 1
		}
		if moved := shifted(own, by); moved != nil && nested(moved, classes) {
			own, how = moved, fmt.Sprintf("; they count from another base, so %+d was added to each", by)
		}
	}
	if extra := without(own, classes); len(extra) > 0 {
		how += fmt.Sprintf("; the model lacks the classes %q", extra)
	}
	if absent := without(classes, own); len(absent) > 0 {
		how += fmt.Sprintf("; no row has the classes %q", absent)
	}
	if how != "" {
		note = "the labels differ from the model's" + how
	}

	index := make([]int, len(own))
	for i, name := range own {
		index[i] = slices.Index(classes, name)
	}
	labels = slices.Repeat([]int{data.Unlabelled}, len(f.Labels))
	for i, label := range f.Labels {
		if label >= 0 && label < len(index) && index[label] >= 0 {
			labels[i] = index[label]
		}
	}
	return labels, note
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func nested(a, b []string) bool { return len(without(a, b)) == 0 || len(without(b, a)) == 0 }

// shifted adds to names that are all numbers. Otherwise it returns nil.
func shifted(names []string, by int) (moved []string) {
	for _, name := range names {
		n, err := strconv.Atoi(name)
		if err != nil {
			return nil
		}
		moved = append(moved, strconv.Itoa(n+by))
	}
	return moved
}
