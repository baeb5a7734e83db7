package download

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/quern/quern/internal/files/atomicfile"
)

const attempts = 4

var (
	patience = time.Minute // how long a server may stay silent
	pause    = time.Second // before the second attempt; it then doubles
)

// A passing error is one that another attempt may not meet.
type passing struct{ error }

func (p passing) Unwrap() error { return p.error }

func (f file) retry(ctx context.Context, url, local string) error {
	for attempt := 1; ; attempt++ {
		err := f.download(ctx, url, local)
		if _, ok := errors.AsType[passing](err); !ok {
			return err
		}
		if attempt == attempts {
			return fmt.Errorf("after %d attempts: %w", attempts, err)
		}
		select {
		case <-time.After(pause << (attempt - 1)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (f file) download(ctx context.Context, url, local string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(patience, func() { cancel(fmt.Errorf("%s has sent nothing for %v", url, patience)) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept-Encoding", "identity") // or a .gz file might arrive unpacked
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if dns, ok := errors.AsType[*net.DNSError](err); untrusted || ok && dns.IsNotFound {
			return err
		}
		return passing{err}
	}
	defer resp.Body.Close()
	if code := resp.StatusCode; code != http.StatusOK {
		err := fmt.Errorf("%s: status %d %s", url, code, http.StatusText(code))
		if code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout {
			return passing{err}
		}
		return err
	}
	return atomicfile.Write(local, func(w io.Writer) error { return f.copyChecked(w, watched{resp.Body, watchdog}) })
}

// watched is a response's body. Every read postpones a timer.
type watched struct {
	r     io.Reader
	timer *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.timer.Reset(patience)
	n, err := w.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = passing{err}
	}
	return n, err
}
