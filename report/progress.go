package report

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/quern/quern/train"
)

// How often the state of an unfinished epoch is shown.
const (
	barInterval = 100 * time.Millisecond
	logInterval = 10 * time.Second
)

// Progress shows a run's loss, images per second and time left. It writes a line
// for each epoch. In between, a terminal gets a bar, and any other writer a plain
// line every ten seconds.
//
// Its methods Step and Epoch are the callbacks OnStep and OnEpoch of [train.Config].
// A display that cannot be written is no reason to stop training, so they never fail.
type Progress struct {
	w        io.Writer
	terminal bool
	now      func() time.Time
	bar      *progressbar.ProgressBar

	last      train.Progress
	firstStep int       // a resumed run does not start at 1
	start     time.Time // when firstStep ended
	shown     time.Time
	timed     bool          // whether the previous call was to Step, so that the time since is all training
	stepped   time.Time     // when that call came
	samples   int           // trained on during busy
	busy      time.Duration // this epoch's training time, without validation and checkpoints
}

// NewProgress returns a display that writes to w, usually [os.Stderr].
func NewProgress(w io.Writer) *Progress {
	f, ok := w.(*os.File)
	return &Progress{w: w, terminal: ok && term.IsTerminal(int(f.Fd())), now: time.Now}
}

// Step records a training step.
func (p *Progress) Step(s train.Progress) error {
	now := p.now()
	if p.start.IsZero() {
		p.firstStep, p.start, p.shown = s.Step, now, now
	}
	if p.timed {
		p.samples += s.Samples
		p.busy += now.Sub(p.stepped)
	}
	p.last, p.stepped, p.timed = s, now, true

	switch waited := now.Sub(p.shown); {
	case p.terminal && waited >= barInterval:
		p.drawBar(p.status(s.Loss) + p.pace(now))
		p.shown = now
	case waited >= logInterval:
		_, _ = fmt.Fprintf(p.w, "%s  step %d/%d%s\n", p.status(s.Loss), s.Step, s.Steps, p.pace(now))
		p.shown = now
	}
	return nil
}

// Epoch writes the line for a finished epoch.
func (p *Progress) Epoch(e train.Epoch) error {
	p.Clear()
	p.last.Epoch = e.Number
	line := p.status(e.Loss)
	if e.Accuracy > 0 {
		line += fmt.Sprintf("  accuracy %.1f%%", 100*e.Accuracy)
	}
	switch v := e.Validation; {
	case v == nil:
	case v.Accuracy > 0 || e.Accuracy > 0:
		line += fmt.Sprintf("  validation %.1f%%", 100*v.Accuracy)
	default: // a custom loss has no accuracy
		line += fmt.Sprintf("  validation loss %.4f", v.Loss)
	}
	p.shown = p.now()
	_, _ = fmt.Fprintln(p.w, line+p.pace(p.shown))
	p.samples, p.busy, p.timed = 0, 0, false
	return nil
}

// Clear erases the bar. Call it when training returns, which may be in mid-epoch.
func (p *Progress) Clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

func (p *Progress) status(loss float64) string {
	if p.last.Epochs == 0 {
		return fmt.Sprintf("epoch %d  loss %.4f", p.last.Epoch, loss)
	}
	return fmt.Sprintf("epoch %d/%d  loss %.4f", p.last.Epoch, p.last.Epochs, loss)
}

// pace gives the speed and the time left, as far as they are known.
func (p *Progress) pace(now time.Time) string {
	var s string
	if p.busy > 0 {
		s = fmt.Sprintf("  %.0f images/s", float64(p.samples)/p.busy.Seconds())
	}
	if done, left := p.last.Step-p.firstStep, p.last.Steps-p.last.Step; done > 0 && left > 0 {
		s += fmt.Sprintf("  %v left", (now.Sub(p.start) / time.Duration(done) * time.Duration(left)).Round(time.Second))
	}
	return s
}

func (p *Progress) drawBar(text string) {
	if p.bar == nil {
		p.bar = progressbar.NewOptions(p.last.Steps,
			progressbar.OptionSetWriter(p.w),
			progressbar.OptionSetWidth(14), // with the text, within 80 columns
			progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionClearOnFinish())
	}
	p.bar.Describe(text)
	_ = p.bar.Set(p.last.Step)
}
