package pretrain

import (
	"cmp"
	"fmt"

	"github.com/quern/quern/train"
)

// A Method says what the first stage sees of the background.
type Method string

const (
	// BGCNN darkens it, by [Config.Background]. It is the default.
	BGCNN Method = "bgcnn"
	// CTCNN blacks it out, and leaves only the centre.
	CTCNN Method = "ctcnn"
)

// Config holds the settings of [Fit]. The zero value is BGCNN with one epoch in each stage.
type Config struct {
	Method Method
	// Background is BGCNN's factor for the brightness of the background, up to 1; 0 means 0.5.
	Background float64
	// FirstEpochs is the length of the first stage; 0 means half of Train.Epochs, rounded down.
	FirstEpochs int

	// Train describes the whole run, so its Epochs and Schedule span both stages. Its
	// Patience counts from the second stage, and chooses among that stage's epochs.
	Train train.Config
}

func (c Config) withDefaults() Config {
	if c.Method = cmp.Or(c.Method, BGCNN); c.Method == BGCNN {
		c.Background = cmp.Or(c.Background, 0.5)
	}
	c.Train.Epochs = cmp.Or(c.Train.Epochs, 2)
	c.FirstEpochs = cmp.Or(c.FirstEpochs, c.Train.Epochs/2)
	return c
}

// validate reports the first setting that is wrong. Package train checks the rest of Train.
func (c Config) validate() error {
	switch epochs := c.Train.Epochs; {
	case c.Method != BGCNN && c.Method != CTCNN:
		return fmt.Errorf("pretrain: unknown method %q: choose %s or %s", c.Method, BGCNN, CTCNN)
	case c.Method == CTCNN && c.Background != 0:
		return fmt.Errorf("pretrain: %s has no background, but Background is %v", CTCNN, c.Background)
	case epochs < 2:
		return fmt.Errorf("pretrain: two stages need at least 2 epochs, not %d", epochs)
	case c.FirstEpochs < 0 || c.FirstEpochs >= epochs:
		return fmt.Errorf("pretrain: FirstEpochs is %d, want 1 to %d of the %d epochs", c.FirstEpochs, epochs-1, epochs)
	}
	return nil
}
