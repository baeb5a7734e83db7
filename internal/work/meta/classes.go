package meta

import (
	"fmt"
	"strings"
)

// ByClass returns the places of each label that occurs, in rising order.
func ByClass(labels []int) map[int][]int {
	places := map[int][]int{}
	for i, label := range labels {
		places[label] = append(places[label], i)
	}
	return places
}

// Some lists the first few of many names, each in a format such as "%q".
func Some(format string, names []string, most int) string {
	words := make([]string, min(len(names), most))
	for i := range words {
		words[i] = fmt.Sprintf(format, names[i])
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(names)-most)
	}
	return strings.Join(words, ", ")
}
