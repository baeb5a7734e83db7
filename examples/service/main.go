// Service classifies uploaded images with a model that is built into the program.
//
//	go run ./examples/service
//	curl --data-binary @shirt.png http://127.0.0.1:8080/predict
//
// The model is a small ResNet trained on package sample's Fashion-MNIST images,
// so it expects light clothing on black. go generate trains it again.
package main

//go:generate go run ../../cmd/quern train --model resnet8 --epochs 12 --seed 1 --out model.quern

import (
	"context"
	_ "embed"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/quern/quern/infer"
)

//go:embed model.quern
var modelFile []byte

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	flag.Parse()
	if err := run(*addr); err != nil {
		log.Fatal(err)
	}
}

func run(addr string) error {
	model, err := infer.LoadBytes(modelFile)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // so that a second signal ends the program at once

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	log.Printf("try: curl --data-binary @IMAGE http://%s/predict", listener.Addr())
	return serve(ctx, listener, newClassifier(model))
}

// serve answers requests until ctx is done, and then finishes those in progress.
func serve(ctx context.Context, listener net.Listener, c *classifier) error {
	mux := http.NewServeMux()
	mux.Handle("POST /predict", c)
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       c.timeout,
		WriteTimeout:      2 * c.timeout,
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
