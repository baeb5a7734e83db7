package main

import (
	"context"
	"errors"
	"fmt"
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

type prediction struct {
	File          string    `json:"file"`
	Label         string    `json:"label,omitempty"`
	Probabilities []float32 `json:"probabilities,omitempty"`
	Error         string    `json:"error,omitempty"`
}

func (cmd *predictCmd) Run(ctx context.Context, c *console, l limits) error {
	m, err := cmd.Images.loadForImages(l, cmd.Model)
	if err != nil {
		return err
	}
	if m, err = cmd.name(l, m); err != nil {
		return err
	}

	// One file at a time: its result then never depends on the others.
	var failures []prediction
	for _, file := range cmd.Files {
		p, err := classify(ctx, l, m, file)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		line := prediction{File: file, Label: p.Label, Probabilities: p.Probabilities}
		if err != nil {
			line.Error = explain(err)
			failures = append(failures, line)
		}
		switch {
		case cmd.JSON:
			c.json(line)
		case err != nil:
			c.result("%s: error: %s", file, line.Error)
		default:
			c.result("%s: %s (%.1f%%)", file, p.Label, 100*p.Probabilities[p.Class])
		}
	}
	if len(failures) > 0 {
		return fmt.Errorf("%d of %d files failed, first %s: %s", len(failures), len(cmd.Files), failures[0].File, failures[0].Error)
	}
	return nil
}

func classify(ctx context.Context, l limits, m *infer.Model, file string) (infer.Prediction, error) {
	contents, err := l.readFile(file)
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
