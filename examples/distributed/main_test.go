package main

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quern/quern/internal/testing/grouptest"
)

func TestTwoRanksTrainAndOneResumes(t *testing.T) {
	if testing.Short() {
		t.Skip("trains on the sample")
	}
	out := t.TempDir()
	command := func(ranks int) (r result, log string) {
		var stdout, stderr strings.Builder
		grouptest.Run(t, ranks, func(g *grouptest.Rank) {
			if err := run(t.Context(), parse([]string{"-json", "-epochs", "1", "-out", out}), g, &stdout, &stderr); err != nil {
				t.Error(err)
			}
		})
		if err := json.Unmarshal([]byte(stdout.String()), &r); err != nil {
			t.Fatalf("%v in %q", err, &stdout)
		}
		return r, stderr.String()
	}
	two, log := command(2)
	if two.Ranks != 2 || two.Accuracy < 0.5 || two.Seconds <= 0 || strings.Count(log, "accuracy") != 1 {
		t.Errorf("got %+v after\n%s", two, log)
	}
	if one, log := command(1); one.Ranks != 1 || one.Accuracy != two.Accuracy || log != "" {
		t.Errorf("the finished run resumed to %+v after\n%s", one, log)
	}
	for _, name := range []string{"model.quern", "loss.png"} {
		if _, err := os.Stat(filepath.Join(out, name)); err != nil {
			t.Error(err)
		}
	}
}

func TestBadFlags(t *testing.T) {
	grouptest.Run(t, 1, func(g *grouptest.Rank) {
		for _, args := range [][]string{{"-epochs", "0"}, {"-batch", "-1"}, {"-data", "nowhere"}} {
			if err := run(t.Context(), parse(args), g, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), args[1]) {
				t.Errorf("%v: got %v", args, err)
			}
		}
	})
}
