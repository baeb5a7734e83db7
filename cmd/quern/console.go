package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/quern/quern/internal/work/meta"
	"github.com/quern/quern/report"
)

// A console is where a command writes. Each call writes exactly one line.
type console struct {
	stdout, stderr io.Writer
	err            error  // the first failure to write a result
	afterInterrupt string // what to add to the message for Ctrl-C

	progress *report.Progress
	onScreen bool // results go to a terminal, where the bar must make way for them
}

func newConsole(stdout, stderr io.Writer) *console {
	f, ok := stdout.(*os.File)
	return &console{stdout: stdout, stderr: stderr, progress: report.NewProgress(stderr), onScreen: ok && term.IsTerminal(int(f.Fd()))}
}

// result writes a line of a command's result.
func (c *console) result(format string, args ...any) {
	if c.onScreen {
		c.progress.Clear()
	}
	_, err := fmt.Fprintln(c.stdout, plain(fmt.Sprintf(format, args...)))
	c.err = cmp.Or(c.err, err)
}

// json writes a result as JSON.
func (c *console) json(v any) {
	var line strings.Builder
	e := json.NewEncoder(&line)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		c.err = cmp.Or(c.err, err)
		return
	}
	// The encoder leaves some steering characters. They can only be in strings, and all fit four digits.
	var b strings.Builder
	for _, r := range strings.TrimSuffix(line.String(), "\n") {
		if steers(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	c.result("%s", &b)
}

// csv writes a result as a row of CSV.
func (c *console) csv(cells ...string) {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = plain(cell)
	}
	c.result("%s", csvRow(escaped...))
}

// note writes a line of progress or explanation.
func (c *console) note(format string, args ...any) {
	c.progress.Clear()
	_, _ = fmt.Fprintln(c.stderr, plain(fmt.Sprintf(format, args...)))
}

// counter returns a function that shows how far slow work has come.
func (c *console) counter(what string) func(done, total int) { return c.progress.Counter(what) }

// steers reports whether a character would break a line or steer the terminal.
func steers(r rune) bool {
	return (r < ' ' || r > '~') && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// plain escapes such characters in a file's or class's name, and bytes that are not UTF-8.
func plain(s string) string {
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if steers(r) || r == utf8.RuneError && size == 1 {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}

// some lists the first few of many names.
func some(names []string) string { return meta.Some("%s", names, 10) }
