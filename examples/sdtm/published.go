package main

import (
	"slices"
	"strings"
)

// A published row has a paper's accuracies in percent: its mean over all of a benchmark's
// tasks and, where it gives them, a figure for each task that was run.
type published struct {
	name  string
	tasks []float64
	mean  float64
}

// The rows for Office-Caltech's SURF features go by surfTasks: source first, by initials.
var (
	surfTasks = strings.Fields("ca cw cd ac aw ad wc wa wd dc da dw")
	surf      = []published{
		{"1-NN", []float64{23.70, 25.76, 25.48, 26.00, 29.83, 25.48, 19.86, 22.96, 59.24, 26.27, 28.50, 63.39}, 31.37},
		{"PCA", []float64{36.95, 32.54, 38.22, 34.73, 35.59, 27.39, 26.36, 31.00, 77.07, 29.65, 32.05, 75.93}, 39.79},
		{"GFK", []float64{41.02, 40.68, 38.85, 40.25, 38.98, 36.31, 30.72, 29.75, 80.89, 30.28, 32.05, 75.59}, 42.95},
		{"TCA", []float64{38.20, 38.64, 41.40, 37.76, 37.63, 33.12, 29.30, 30.06, 87.26, 31.70, 32.15, 86.10}, 43.61},
		{"TJM", []float64{46.76, 38.98, 44.59, 39.45, 42.03, 45.22, 30.19, 29.96, 89.17, 31.43, 32.78, 85.42}, 46.33},
		{"JDA", []float64{44.78, 41.69, 45.22, 39.36, 37.97, 39.49, 31.17, 32.78, 89.17, 31.52, 33.09, 89.49}, 46.31},
		{"ILR", nil, 48.5}, {"SDTM", nil, 48.96}, {"JDA+SDTM", nil, 50.55}, {"MEDA", nil, 52.7},
	}
)

// deep names the paper's four figures for CaffeNet's features.
func deep(source, sdtm, jdaSource, jdaSDTM float64) []published {
	return []published{
		{"CaffeNet", nil, source}, {"CaffeNet, SDTM", nil, sdtm},
		{"CaffeNet, JDA", nil, jdaSource}, {"CaffeNet, JDA+SDTM", nil, jdaSDTM},
	}
}

// publishedFor returns the rows to compare with, if the tasks are all of a benchmark's.
// It knows the benchmarks by the sizes of their domains.
func publishedFor(domains []*samples, tasks []task) []published {
	var sizes []int
	for _, d := range domains {
		sizes = append(sizes, d.Vectors.Dim(0))
	}
	slices.Sort(sizes)
	switch caltech := slices.Equal(sizes, []int{157, 295, 958, 1123}); {
	case len(tasks) != len(domains)*(len(domains)-1):
		return nil
	case slices.Equal(sizes, []int{498, 795, 2817}): // Office-31
		return deep(70.1, 70.7, 72.1, 74.6)
	case !caltech:
		return nil
	case domains[0].images != nil || domains[0].Vectors.Dim(1) != 800:
		return deep(84.0, 86.1, 86.1, 89.8)
	}

	initial := map[int]string{958: "a", 1123: "c", 157: "d", 295: "w"}
	rows := slices.Clone(surf)
	for i, row := range surf {
		if row.tasks == nil {
			continue
		}
		rows[i].tasks = nil
		for _, t := range tasks {
			rows[i].tasks = append(rows[i].tasks, row.tasks[slices.Index(surfTasks, initial[t.source.Vectors.Dim(0)]+initial[t.target.Vectors.Dim(0)])])
		}
	}
	return rows
}
