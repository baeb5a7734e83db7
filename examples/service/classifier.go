package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/vision"
)

const (
	maxBody   = 32 << 20
	maxPixels = 64_000_000
)

// A classifier answers an image with a prediction. The model bounds its own
// threads and memory. What comes before it is bounded here: the bytes of the
// uploads in progress, and their pixels, of which a tiny file can hold millions.
type classifier struct {
	model         *infer.Model
	bytes, pixels *semaphore.Weighted
	timeout       time.Duration
}

func newClassifier(model *infer.Model) *classifier {
	return &classifier{model, semaphore.NewWeighted(8 * maxBody), semaphore.NewWeighted(maxPixels), 30 * time.Second}
}

// A badUpload is an error that is the client's to fix.
type badUpload struct{ error }

func (e badUpload) Unwrap() error { return e.error }

func (c *classifier) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), c.timeout)
	defer cancel()
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)

	var answer any
	answer, err := c.classify(ctx, r)
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		answer = map[string]string{"error": err.Error()}
		w.WriteHeader(status(err))
	}
	if err := json.NewEncoder(w).Encode(answer); err != nil {
		log.Print(err)
	}
}

func (c *classifier) classify(ctx context.Context, r *http.Request) (*infer.Prediction, error) {
	size := r.ContentLength
	if size > maxBody {
		return nil, &http.MaxBytesError{Limit: maxBody}
	} else if size < 0 {
		size = maxBody // not declared
	}
	if err := c.bytes.Acquire(ctx, size); err != nil {
		return nil, err
	}
	defer c.bytes.Release(size)
	file, err := upload(r)
	if err != nil {
		return nil, badUpload{err}
	}

	config, err := vision.DecodeConfig(file)
	if err != nil {
		return nil, badUpload{err}
	}
	pixels := int64(config.Width) * int64(config.Height)
	if pixels > maxPixels {
		return nil, fmt.Errorf("%w: %d×%d is over the limit of %d pixels", vision.ErrTooLarge, config.Width, config.Height, maxPixels)
	}
	if err := c.pixels.Acquire(ctx, pixels); err != nil {
		return nil, err
	}
	defer c.pixels.Release(pixels)

	predictions, err := c.model.PredictBytes(ctx, file)
	if bad, ok := errors.AsType[*infer.ImageError](err); ok {
		return nil, badUpload{bad.Err}
	} else if err != nil {
		return nil, err
	}
	return &predictions[0], nil
}

// upload returns the first file of a multipart form, or any other body whole.
func upload(r *http.Request) ([]byte, error) {
	form, err := r.MultipartReader()
	if err != nil {
		return io.ReadAll(r.Body)
	}
	for {
		part, err := form.NextPart()
		if err != nil {
			return nil, fmt.Errorf("no file in the form: %w", err)
		}
		if part.FileName() != "" {
			return io.ReadAll(part)
		}
	}
}

func status(err error) int {
	switch {
	case errors.As(err, new(*http.MaxBytesError)), errors.Is(err, vision.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return http.StatusRequestTimeout
	case errors.As(err, new(badUpload)):
		return http.StatusBadRequest
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
