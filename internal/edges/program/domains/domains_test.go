package domains

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quern/quern/domain"
	"github.com/quern/quern/internal/edges/program"
	pt "github.com/quern/quern/internal/edges/program/programtest"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// featureFiles writes three domains with two clear classes. Only "b" counts them from 1.
func featureFiles(t *testing.T) *program.Run {
	folder, rng := t.TempDir(), rand.New(rand.NewPCG(1, 0))
	for i, name := range []string{"a", "b", "c"} {
		labels := tensor.From([]float32{0, 1, 0, 1, 0, 1, 0, 1}, 8, 1)
		program.Check(tensorio.SaveNPY(filepath.Join(folder, name+".npy"), tensor.Randn(rng, 8, 5).Add(labels.Scale(20))))
		program.Check(tensorio.SaveNPY(filepath.Join(folder, name+"_labels.npy"), labels.Add(tensor.Full(float32(i%2)))))
	}
	return &program.Run{Data: folder, Log: new(strings.Builder)}
}

func TestClearClassesScoreFully(t *testing.T) {
	r := featureFiles(t)
	tasks := Tasks(t.Context(), Options{Run: r})
	if len(tasks) != 6 || !strings.Contains(fmt.Sprint(r.Log), "another base") {
		t.Errorf("got the tasks %v, and the log\n%s", tasks, r.Log)
	}
	for _, task := range tasks {
		for _, method := range []domain.Method{domain.NN, domain.SourceOnly, domain.JDA, domain.SDTM, domain.JDASDTM} {
			model := program.Must(domain.Fit(t.Context(), task.Source.Embeddings, task.Target.Embeddings, domain.Config{Method: method}))
			if got := task.Target.Accuracy(t.Context(), model); got != 1 {
				t.Errorf("%s from %v has the accuracy %v", method, task, got)
			}
		}
	}
}

func TestTasksAndRefusals(t *testing.T) {
	files, wide := featureFiles(t), featureFiles(t)
	program.Check(tensorio.SaveNPY(filepath.Join(wide.Data, "d.npy"), tensor.New(3, 9)))
	dir := pt.Images(t, 1, "catalogue/hats/", "catalogue/shoes/", "customers/May/", "customers/June/", "customers/", "@eaDir/", "run/")
	shop := &program.Run{Data: dir, Out: filepath.Join(dir, "run"), Log: files.Log}
	for want, o := range map[string]Options{
		`["a" to "c" "b" to "c"]`:      {Run: files, Target: "c"},
		`["b" to "a" "b" to "c"]`:      {Run: files, Source: "b", Unlabelled: "c"},
		`["catalogue" to "customers"]`: {Run: shop, Unlabelled: "customers"},
		"name it with -unlabelled":     {Run: shop},
		`no domain "z"`:                {Run: files, Source: "z"},
		"no task":                      {Run: files, Source: "a", Target: "a"},
		"are for images":               {Run: files, Layer: "fc7"},
		"two or more domains":          {Run: &program.Run{Data: t.TempDir(), Log: files.Log}},
		"but 9 in":                     {Run: wide},
	} {
		var tasks []Task
		err := program.Try(func() { tasks = Tasks(t.Context(), o) })
		if got := fmt.Sprint(tasks, err); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
