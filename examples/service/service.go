package main

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/search"
)

const maxMatches = 100

// A service has an endpoint for its classifier and one for its index, if it has them.
type service struct {
	classifier *infer.Model
	index      *search.Index
	gate       *gate
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	if s.classifier != nil {
		mux.Handle("POST /predict", s.gate.handler(s.predict))
	}
	if s.index != nil {
		mux.Handle("POST /search", s.gate.handler(s.search))
	}
	return mux
}

func (s *service) predict(ctx context.Context, img image.Image, _ url.Values) (any, error) {
	predictions, err := s.classifier.Predict(ctx, img)
	if err != nil {
		return nil, err
	}
	return predictions[0], nil
}

func (s *service) search(ctx context.Context, img image.Image, query url.Values) (any, error) {
	k, err := strconv.Atoi(cmp.Or(query.Get("k"), "10"))
	if err != nil || k < 1 || k > maxMatches {
		return nil, badRequest{fmt.Errorf("k must be from 1 to %d", maxMatches)}
	}
	matches, err := s.index.SearchImage(ctx, img, k)
	return map[string]any{"matches": matches}, err
}

// serve answers requests until ctx is done, and then finishes those in progress.
func (s *service) serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       s.gate.timeout,
		WriteTimeout:      2 * s.gate.timeout,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    16 << 10,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), server.WriteTimeout)
	defer cancel()
	return server.Shutdown(grace)
}
