package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"image/color"
	"image/png"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quern/quern/train"
)

var history = train.History{
	{Number: 1, Loss: 1.2, Accuracy: 0.6, Validation: &train.Score{Loss: 0.9, Accuracy: 0.7}},
	{Number: 2, Loss: 0.5, Accuracy: 0.9, Validation: &train.Score{Loss: 0.7, Accuracy: 0.8}},
}

// svgTexts draws an SVG file, parses it strictly and returns its texts.
func svgTexts(t *testing.T, draw func(path string) error) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plot.SVG")
	if err := draw(path); err != nil {
		t.Fatal(err)
	}
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var texts []string
	for d := xml.NewDecoder(bytes.NewReader(file)); ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return texts
		} else if err != nil {
			t.Fatal(err)
		}
		if text, ok := token.(xml.CharData); ok && len(bytes.TrimSpace(text)) > 0 {
			texts = append(texts, strings.TrimSpace(string(text)))
		}
	}
}

func wantTexts(t *testing.T, got []string, want ...string) {
	t.Helper()
	for _, text := range want {
		if !slices.Contains(got, text) {
			t.Errorf("%q is not among %q", text, got)
		}
	}
}

func TestCurves(t *testing.T) {
	wantTexts(t, svgTexts(t, func(path string) error { return Loss(path, history) }), "Loss", "training", "validation", "1", "2", "0.0", "1.2")
	wantTexts(t, svgTexts(t, func(path string) error { return Accuracy(path, history) }), "accuracy (%)", "60", "90")

	texts := svgTexts(t, func(path string) error { return Accuracy(path, train.History{{Number: 1, Accuracy: 1}}) })
	wantTexts(t, texts, "1", "100.0")
	if slices.Contains(texts, "validation") || slices.Contains(texts, "0") || slices.Contains(texts, "100.1") {
		t.Errorf("%q shows a curve, an epoch or an accuracy that cannot be", texts)
	}
}

func TestConfusionKeepsNamesAsText(t *testing.T) {
	classes := []string{`<script>&"`, "猫", "a\x00b\n", strings.Repeat("long", 20)}
	counts := [][]int{{41, 0, 0, 0}, {7, 35, 0, 0}, {0, 0, 0, 0}, {0, 0, 1, 9}}
	texts := svgTexts(t, func(path string) error { return Confusion(path, counts, classes) })
	wantTexts(t, texts, `<script>&"`, "猫", "a\ufffdb\ufffd", "longlonglonglonglonglon…", "41", "7", "35")
}

func TestConfusionPNG(t *testing.T) {
	if testing.Short() {
		t.Skip("rasterising is slow")
	}
	path := filepath.Join(t.TempDir(), "confusion.png")
	if err := Confusion(path, [][]int{{0, 5}, {0, 0}}, []string{"a", "b"}); err != nil {
		t.Fatal(err)
	}
	file, _ := os.ReadFile(path)
	img, err := png.Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	// Class a was taken for b: the first row and the second column.
	size := img.Bounds().Size()
	for _, c := range []struct {
		x, y int
		blue bool
	}{{85, 20, true}, {25, 20, false}, {85, 70, false}, {25, 70, false}} {
		if got := color.RGBAModel.Convert(img.At(size.X*c.x/100, size.Y*c.y/100)); (got == blue) != c.blue {
			t.Errorf("the colour at %d%%, %d%% is %v", c.x, c.y, got)
		}
	}
}

func TestPlotsRefuse(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "plot.svg")
	for want, err := range map[string]error{
		".png or .svg":         Loss(filepath.Join(dir, "plot.jpg"), history),
		"no epochs":            Loss(path, nil),
		"NaN":                  Loss(path, train.History{{Number: 1, Loss: math.NaN()}}),
		"needs class names":    Confusion(path, nil, nil),
		"1 rows for 2 classes": Confusion(path, [][]int{{1, 2}}, []string{"a", "b"}),
		"row 1":                Confusion(path, [][]int{{1, 2}, {3}}, []string{"a", "b"}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("the failures left %v", files)
	}
}

// play shows steps 11 to 15 of a resumed run of 20, which take 4 s each.
func play(columns int) string {
	var out strings.Builder
	p, now := NewProgress(&out), time.Unix(1000, 0)
	if p.now = func() time.Time { return now }; columns > 0 {
		p.columns = func() int { return columns }
	}
	for step := 11; step <= 15; step++ {
		now = now.Add(4 * time.Second)
		_ = p.Step(train.Progress{Epoch: 3, Epochs: 4, Step: step, Steps: 20, Samples: 100, Loss: 0.25})
	}
	_ = p.Epoch(train.Epoch{Number: 3, Loss: 0.125, Accuracy: 0.9, Validation: &train.Score{Accuracy: 0.875}})
	return out.String()
}

const epochLine = "epoch 3/4  loss 0.1250  accuracy 90.0%  validation 87.5%  25 images/s  20s left\n"

func TestProgressInALog(t *testing.T) {
	if got, want := play(0), "epoch 3/4  loss 0.2500  step 14/20  25 images/s  24s left\n"+epochLine; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestProgressOnATerminal(t *testing.T) {
	got := play(80)
	if !strings.Contains(got, "70%") || !strings.Contains(got, "loss 0.2500  25 images/s  24s left") ||
		strings.Count(got, "\n") != 1 || !strings.HasSuffix(got, "\r"+epochLine) {
		t.Errorf("want a bar that is redrawn in place and then the epoch's line, got %q", got)
	}
}

func TestTheBarNeverWraps(t *testing.T) {
	for columns := 1; columns < 100; columns++ {
		for row := range strings.SplitSeq(strings.TrimSuffix(play(columns), epochLine), "\r") {
			if len([]rune(row)) >= columns {
				t.Errorf("%q does not fit in %d columns", row, columns)
			}
		}
	}
	if got, want := play(50), "\r 70% epoch 3/4  loss 0.2500  25 images/s\r"; !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func TestAccuracyIsDrawnOnlyIfMeasured(t *testing.T) {
	path, h := filepath.Join(t.TempDir(), "plot.svg"), train.History{{Number: 1, Loss: 1, Validation: &train.Score{Loss: 1}}}
	if err := Accuracy(path, h); err == nil || !strings.Contains(err.Error(), "no accuracy") {
		t.Errorf("after a custom loss: %v", err)
	}
	h[0].Validation.Accuracy = 0.5
	err := Accuracy(path, h)
	if svg, _ := os.ReadFile(path); err != nil || !strings.Contains(string(svg), "validation") || strings.Contains(string(svg), "training") {
		t.Errorf("with a Score, want the validation curve alone: %v", err)
	}
}

func TestProgressWithACustomLoss(t *testing.T) {
	var got strings.Builder
	err := NewProgress(&got).Epoch(train.Epoch{Number: 1, Loss: 0.5, Validation: &train.Score{Loss: 0.75}})
	if want := "epoch 1  loss 0.5000  validation loss 0.7500\n"; err != nil || got.String() != want {
		t.Errorf("got %q and %v, want %q", got.String(), err, want)
	}
}
