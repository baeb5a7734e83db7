package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/search"
)

const maxMatches = 100

// A service has an endpoint for its classifier and one for its index, if it has them.
type service struct {
	classifier *infer.Model
	embedder   *infer.Model
	index      *search.Index

	uploaded *semaphore.Weighted // bytes of the uploads in progress
	timeout  time.Duration
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	if s.classifier != nil {
		mux.Handle("POST /predict", s.handler(s.predict))
	}
	if s.index != nil {
		mux.Handle("POST /search", s.handler(s.search))
	}
	return mux
}

func (s *service) predict(ctx context.Context, file []byte, _ url.Values) (any, error) {
	predictions, err := s.classifier.PredictBytes(ctx, file)
	if err != nil {
		return nil, err
	}
	return predictions[0], nil
}

func (s *service) search(ctx context.Context, file []byte, query url.Values) (any, error) {
	k, err := strconv.Atoi(cmp.Or(query.Get("k"), "10"))
	if err != nil || k < 1 || k > maxMatches {
		return nil, badRequest{fmt.Errorf("k must be from 1 to %d", maxMatches)}
	}
	outputs, err := s.embedder.RunBytes(ctx, file)
	if err != nil {
		return nil, err
	}
	matches, err := s.index.Search(ctx, outputs[0].Data(), k)
	return map[string]any{"matches": matches}, err
}

// serve answers requests until ctx is done, and then finishes those in progress.
func (s *service) serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       s.timeout,
		WriteTimeout:      2 * s.timeout,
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
