package triplet

import (
	"cmp"
	"slices"
)

// least keeps the k rows of least value, of those offered in rising order of row. Ties
// go to the first. Candidates gather until there are twice as many as needed, so one
// comparison turns most rows away while k is small.
type least struct {
	k     int
	kept  []candidate
	full  bool
	worst float32
}

type candidate struct {
	row   int
	value float32
}

func byValue(a, b candidate) int {
	if order := cmp.Compare(a.value, b.value); order != 0 {
		return order
	}
	return a.row - b.row
}

func (l *least) offer(row int, value float32) {
	if !l.full || value < l.worst {
		l.keep(row, value)
	}
}

func (l *least) keep(row int, value float32) {
	if l.kept = append(l.kept, candidate{row, value}); len(l.kept)/2 >= l.k {
		l.trim()
		l.full, l.worst = true, l.kept[l.k-1].value
	}
}

func (l *least) trim() {
	slices.SortFunc(l.kept, byValue)
	l.kept = l.kept[:min(l.k, len(l.kept))]
}

// rows returns the rows that were kept, least first.
func (l *least) rows() []int {
	l.trim()
	rows := make([]int, len(l.kept))
	for i, c := range l.kept {
		rows[i] = c.row
	}
	return rows
}
