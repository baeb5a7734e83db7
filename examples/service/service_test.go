package main

import (
	"bytes"
	"context"
	"encoding/json"
	"image"
	"image/gif"
	"image/png"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/sample"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/vision"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func embedded(t *testing.T) *classifier {
	t.Helper()
	model, err := infer.LoadBytes(modelFile)
	check(t, err)
	return newClassifier(model)
}

func encode(t *testing.T, img image.Image) []byte {
	t.Helper()
	var file bytes.Buffer
	check(t, png.Encode(&file, img))
	return file.Bytes()
}

func blank(t *testing.T) []byte { return encode(t, image.NewGray(image.Rect(0, 0, 40, 30))) }

type answer struct {
	infer.Prediction
	Error string
}

func post(t *testing.T, c *classifier, contentType string, body io.Reader) (status int, a answer) {
	t.Helper()
	r, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/predict", body), httptest.NewRecorder()
	r.Header.Set("Content-Type", contentType)
	c.ServeHTTP(w, r)
	check(t, json.NewDecoder(w.Body).Decode(&a))
	return w.Code, a
}

func TestEmbeddedModelKnowsItsClothes(t *testing.T) {
	if testing.Short() {
		t.Skip("classifies 200 images")
	}
	sets, err := sample.Open(t.Context(), data.Options{Preprocess: &vision.Preprocess{Channels: 1, Height: 28, Width: 28}})
	check(t, err)
	c, right := embedded(t), 0
	img, values := image.NewGray(image.Rect(0, 0, 28, 28)), make([]float32, 28*28)
	for i := 0; i < sets.Test.Len(); i += 5 {
		check(t, sets.Test.Read(i, values))
		for k, v := range values {
			img.Pix[k] = byte(255*v + 0.5)
		}
		if _, a := post(t, c, "image/png", bytes.NewReader(encode(t, img))); a.Label == sets.Test.Info().Classes[sets.Test.Label(i)] {
			right++
		}
	}
	if right < 150 {
		t.Errorf("%d of 200 are right", right)
	}
}

func TestUploads(t *testing.T) {
	c := embedded(t)
	form := func(file []byte) (contentType string, body io.Reader) {
		var b bytes.Buffer
		w := multipart.NewWriter(&b)
		check(t, w.WriteField("note", "first"))
		if file != nil {
			part, err := w.CreateFormFile("image", "x.png")
			check(t, err)
			_, err = part.Write(file)
			check(t, err)
		}
		check(t, w.Close())
		return w.FormDataContentType(), &b
	}
	// A GIF's header gives its size in bytes 6 to 9.
	var bomb bytes.Buffer
	check(t, gif.Encode(&bomb, image.NewGray(image.Rect(0, 0, 1, 1)), nil))
	copy(bomb.Bytes()[6:], "\x28\x23\x28\x23")

	expect := func(status int, text string) func(string, io.Reader) {
		return func(contentType string, body io.Reader) {
			t.Helper()
			got, a := post(t, c, contentType, body)
			if got != status || !strings.Contains(a.Error, text) || (len(a.Probabilities) == 10) != (status == http.StatusOK) {
				t.Errorf("got %d %+v, want %d %q", got, a, status, text)
			}
		}
	}
	expect(200, "")("application/x-www-form-urlencoded", bytes.NewReader(blank(t)))
	expect(200, "")(form(blank(t)))
	expect(400, "no file")(form(nil))
	expect(400, "")("", strings.NewReader("<html>"))
	expect(400, "")("", bytes.NewReader(blank(t)[:50]))
	expect(413, "9000×9000")("", &bomb)
	if !testing.Short() {
		huge := make([]byte, maxBody+1)
		expect(413, "too large")("", bytes.NewReader(huge))
		expect(413, "too large")("", io.MultiReader(bytes.NewReader(huge))) // of undeclared length
	}

	if !c.bytes.TryAcquire(8*maxBody) || !c.pixels.TryAcquire(maxPixels-1000) {
		t.Fatal("a request kept its share")
	}
	c.bytes.Release(8 * maxBody)
	c.timeout = 10 * time.Millisecond
	expect(503, "deadline")("", bytes.NewReader(blank(t))) // 1200 pixels find no room
}

func TestShutdownFinishesRequests(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	c, stopped := embedded(t), make(chan error)
	go func() { stopped <- serve(ctx, listener, c) }()

	// The shutdown starts once the handler has asked for the body, and before it has it.
	file := blank(t)
	body, send := io.Pipe()
	trace := &httptrace.ClientTrace{Got100Continue: func() {
		stop()
		go func() {
			time.Sleep(20 * time.Millisecond)
			_, err := send.Write(file)
			send.CloseWithError(err)
		}()
	}}
	r, err := http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), trace), http.MethodPost, "http://"+listener.Addr().String()+"/predict", body)
	check(t, err)
	r.ContentLength = int64(len(file))
	r.Header.Set("Expect", "100-continue")
	response, err := (&http.Transport{ExpectContinueTimeout: time.Minute}).RoundTrip(r)
	check(t, err)
	check(t, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Errorf("status is %s", response.Status)
	}
	check(t, <-stopped)
}
