package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/quern/quern/infer"
)

type predictCmd struct {
	Model  string     `arg:"" help:"A .quern or .onnx file."`
	Files  []string   `arg:"" name:"file" help:"Images."`
	JSON   bool       `help:"Write a line of JSON for each file."`
	Images imageFlags `embed:"" group:"Preprocessing, where the model does not record it"`
	classFlags
}

// maxImageFile is far above any photograph, and keeps a stray video out of memory.
const maxImageFile = 512 << 20

type prediction struct {
	File          string    `json:"file"`
	Label         string    `json:"label,omitempty"`
	Probabilities []float32 `json:"probabilities,omitempty"`
	Error         string    `json:"error,omitempty"`
}

func (cmd *predictCmd) Run(ctx context.Context, c *console) error {
	m, err := cmd.Images.loadForImages(cmd.Model)
	if err != nil {
		return err
	}
	if m, err = cmd.name(m); err != nil {
		return err
	}

	// One file at a time: its result then never depends on the others.
	var failures []prediction
	for _, file := range cmd.Files {
		p, err := classify(ctx, m, file)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		line := prediction{File: file, Label: p.Label, Probabilities: p.Probabilities}
		if err != nil {
			line.Error = err.Error()
			failures = append(failures, line)
		}
		switch {
		case cmd.JSON:
			c.json(line)
		case err != nil:
			c.result("%s: error: %v", file, err)
		default:
			c.result("%s: %s (%.1f%%)", file, p.Label, 100*p.Probabilities[p.Class])
		}
	}
	if len(failures) > 0 {
		return fmt.Errorf("%d of %d files failed, first %s: %s", len(failures), len(cmd.Files), failures[0].File, failures[0].Error)
	}
	return nil
}

func classify(ctx context.Context, m *infer.Model, file string) (infer.Prediction, error) {
	contents, err := readImage(file)
	if err != nil {
		if pe, ok := errors.AsType[*os.PathError](err); ok {
			err = pe.Err // the line names the file already
		}
		return infer.Prediction{}, err
	}
	p, err := m.PredictBytes(ctx, contents)
	if ie, ok := errors.AsType[*infer.ImageError](err); ok {
		err = ie.Err
	}
	if err != nil {
		return infer.Prediction{}, err
	}
	if slices.ContainsFunc(p[0].Probabilities, func(v float32) bool { return math.IsNaN(float64(v)) }) {
		return infer.Prediction{}, errors.New("the model's output is not finite")
	}
	return p[0], nil
}

// readImage reads a file or a pipe, of a limited size.
func readImage(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	tooLarge := fmt.Errorf("an image file can have at most %d MiB", maxImageFile>>20)
	if info, err := f.Stat(); err == nil && info.Size() > maxImageFile {
		return nil, tooLarge
	}
	contents, err := io.ReadAll(io.LimitReader(f, maxImageFile+1))
	if len(contents) > maxImageFile {
		return nil, tooLarge
	}
	return contents, err
}
