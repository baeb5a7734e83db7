package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/files/atomicfile"
	"github.com/quern/quern/internal/work/resume"
	"github.com/quern/quern/search"
	"github.com/quern/quern/search/gallery"
	"github.com/quern/quern/tensor/tensorio"
)

// embedderFlags name the model that turns images into vectors.
type embedderFlags struct {
	Model  string     `arg:"" help:"An embedder, or a classifier whose features serve as one. ${model}"`
	Layer  string     `placeholder:"NAME" help:"The layer to read. By default, the embedding: the input of the model's head, or else its output."`
	Images imageFlags `embed:"" group:"Preprocessing, where the model does not record it"`
}

func (f embedderFlags) load(l limits) (*infer.Model, error) {
	m, err := f.Images.loadForImages(l, f.Model)
	if err != nil || f.Layer == "" && m.Meaning() == infer.Embedding { // whose last linear layer is no head
		return m, err
	}
	if m, err = m.Features(f.Layer); err != nil {
		return nil, fmt.Errorf("%w (quern info --layers %s lists them)", err, f.Model)
	}
	return m, nil
}

func openIndex(path string, embedder *infer.Model) (*search.Index, error) {
	x, err := search.Load(path, embedder)
	if errors.Is(err, search.ErrOtherEmbedder) {
		err = fmt.Errorf("%w: give the same model, --layer and preprocessing as when it was made", err)
	}
	return x, err
}

// galleryFlags name the images to go through.
type galleryFlags struct {
	Data           []string `arg:"" help:"Images, or folders, zips or CSV files of them. Labels are not read."`
	SkipUnreadable bool     `help:"Leave out images that cannot be read."`
	imageColumnFlags
}

func (f galleryFlags) options(c *console) gallery.Options {
	opts := gallery.Options{OnImages: c.counter("embedding")}
	if f.SkipUnreadable {
		opts.OnUnreadable = func(path string, cause error) { c.note("skipped %q: %s", path, explain(cause)) }
	}
	return opts
}

type embedCmd struct {
	embedderFlags
	galleryFlags
	Out   string `required:"" placeholder:"X.npy" help:"Receives a row for each image, in the order of their sorted paths."`
	Paths string `placeholder:"FILE.csv" help:"Receives the path of each row."`
}

func (cmd *embedCmd) Run(ctx context.Context, c *console, l limits) error {
	inputs := append([]string{cmd.Model}, cmd.Data...)
	if err := checkArrayOutput(cmd.Out, inputs...); err != nil {
		return err
	}
	if cmd.Paths != "" {
		if err := checkTextOutput(cmd.Paths, pathsHeader, "a list of an array's rows", append(inputs, cmd.Out)...); err != nil {
			return err
		}
	}
	embedder, err := cmd.load(l)
	if err != nil {
		return err
	}
	files, err := l.list(ctx, c, cmd.ImageColumn, cmd.Data...)
	if err != nil {
		return err
	}
	defer files.Close()
	rows, paths, err := gallery.Embed(ctx, embedder, files, cmd.options(c))
	if err != nil {
		return err
	}
	if err := tensorio.SaveNPY(cmd.Out, rows); err != nil {
		return err
	}
	c.result("%s: %d rows of %d numbers", cmd.Out, rows.Dim(0), rows.Dim(1))
	if cmd.Paths == "" {
		return nil
	}
	return atomicfile.Write(cmd.Paths, func(w io.Writer) error {
		_, err := io.WriteString(w, pathsHeader)
		for row, path := range paths {
			_, failure := fmt.Fprintf(w, "%d,%s\n", row, csvRow(path))
			err = cmp.Or(err, failure)
		}
		return err
	})
}

const pathsHeader = "row,file\n"

type indexCmd struct {
	embedderFlags
	galleryFlags
	Out  string `required:"" placeholder:"INDEX" help:"The index to make, or to bring up to date."`
	JSON bool   `help:"Write the result as one line of JSON."`
}

func (cmd *indexCmd) Run(ctx context.Context, c *console, l limits) error {
	if err := checkOutput(cmd.Out, append([]string{cmd.Model}, cmd.Data...)...); err != nil {
		return err
	}
	x, err := cmd.open(l)
	if err != nil {
		return err
	}
	files, err := l.list(ctx, c, cmd.ImageColumn, cmd.Data...)
	if err != nil {
		return err
	}
	defer files.Close()

	opts, savedAt := cmd.options(c), time.Now()
	count := opts.OnImages
	opts.OnImages = func(done, total int) {
		if count(done, total); time.Since(savedAt) > resume.Interval {
			_, savedAt = x.Save(cmd.Out), time.Now() // against a kill; the last one reports any fault
		}
	}
	changes, err := gallery.Update(ctx, x, files, opts)
	if changes != (gallery.Changes{}) { // also after an error, so that no work is lost
		if err := x.Save(cmd.Out); err != nil {
			return err
		}
		c.afterInterrupt = fmt.Sprintf(": %s has %d images; repeat the command to continue", cmd.Out, x.Len())
	}
	switch {
	case errors.Is(err, gallery.ErrOtherImages):
		return fmt.Errorf("%s: %w: name their folders too, choose another --out, or remove it", cmd.Out, err)
	case err != nil:
		return err
	case cmd.JSON:
		c.json(struct {
			Count int `json:"count"`
			gallery.Changes
		}{x.Len(), changes})
	default:
		c.result("%s: %d images (%d added, %d changed, %d removed)", cmd.Out, x.Len(), changes.Added, changes.Changed, changes.Removed)
	}
	return nil
}

func (cmd *indexCmd) open(l limits) (*search.Index, error) {
	embedder, err := cmd.load(l)
	if err != nil {
		return nil, err
	} else if hasContents(cmd.Out) {
		return openIndex(cmd.Out, embedder)
	}
	// The angle suits a classifier's features, and orders a triplet network's as their distance does.
	return search.New(search.Config{Embedder: embedder, Metric: search.Cosine})
}

type searchCmd struct {
	embedderFlags
	Index string   `arg:"" help:"What quern index made with the same model."`
	Files []string `arg:"" name:"file" help:"Images, or folders or zips of them."`
	Top   int      `default:"10" placeholder:"K" help:"How many matches to give, by default 10."`
	JSON  bool     `help:"Write a line of JSON for each image."`
	imageColumnFlags
}

type found struct {
	File    string         `json:"file"`
	Matches []search.Match `json:"matches,omitzero"`
	Error   string         `json:"error,omitempty"`
}

func (cmd *searchCmd) Run(ctx context.Context, c *console, l limits) error {
	if cmd.Top < 1 {
		return fmt.Errorf("--top must be at least 1, not %d", cmd.Top)
	}
	embedder, err := cmd.load(l)
	if err != nil {
		return err
	}
	x, err := openIndex(cmd.Index, embedder)
	if err != nil {
		return err
	}
	files, err := l.list(ctx, c, cmd.ImageColumn, cmd.Files...)
	if err != nil {
		return err
	}
	defer files.Close()
	do := func(contents []byte) ([]search.Match, error) { return x.SearchBytes(ctx, contents, cmd.Top) }
	return eachFile(ctx, c, "searching", files, do, func(file string, matches []search.Match, failure string) {
		cmd.write(c, found{file, matches, failure})
	})
}

func (cmd *searchCmd) write(c *console, line found) {
	switch {
	case cmd.JSON:
		c.json(line)
	case line.Error != "":
		c.result("%s: error: %s", line.File, line.Error)
	default:
		c.result("%s:", line.File)
		for _, m := range line.Matches {
			c.result("  %.4f  %s", m.Distance, m.ID)
		}
	}
}
