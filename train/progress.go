package train

// Progress describes the step that has just been taken.
type Progress struct {
	Epoch, Epochs int     // the current epoch, from 1, and the most there will be
	Step, Steps   int     // likewise for steps, counted over the whole run
	Samples       int     // the size of this step's batch
	Loss          float64 // the mean training loss of the epoch so far
}

// An Epoch summarises one finished pass over the training set.
type Epoch struct {
	Number     int     `json:"epoch"`                // from 1
	Loss       float64 `json:"loss"`                 // the mean training loss
	Accuracy   float64 `json:"accuracy"`             // on the training batches as they went by; 0 with a custom loss
	Validation *Score  `json:"validation,omitempty"` // nil without a validation set
}

// A Score is a model's mean loss and accuracy on a data set.
type Score struct {
	Loss     float64 `json:"loss"`
	Accuracy float64 `json:"accuracy"`
}

// History lists the finished epochs of a run.
type History []Epoch

// Best returns the epoch with the highest validation accuracy, and among equals
// the one with the lowest validation loss. It is the zero Epoch if none was validated.
func (h History) Best() Epoch {
	var best Epoch
	for _, e := range h {
		v, b := e.Validation, best.Validation
		if v != nil && (b == nil || v.Accuracy > b.Accuracy || v.Accuracy == b.Accuracy && v.Loss < b.Loss) {
			best = e
		}
	}
	return best
}
