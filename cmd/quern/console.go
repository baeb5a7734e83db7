package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A console is where a command writes. Each call writes exactly one line.
type console struct {
	stdout, stderr io.Writer
	err            error  // the first failure to write a result
	afterInterrupt string // what to add to the message for Ctrl-C
}

// result writes a line of a command's result.
func (c *console) result(format string, args ...any) {
	_, err := fmt.Fprintln(c.stdout, plain(fmt.Sprintf(format, args...)))
	c.err = cmp.Or(c.err, err)
}

// json writes a result as JSON.
func (c *console) json(v any) {
	e := json.NewEncoder(c.stdout)
	e.SetEscapeHTML(false)
	c.err = cmp.Or(c.err, e.Encode(v))
}

// note writes a line of progress or explanation.
func (c *console) note(format string, args ...any) {
	_, _ = fmt.Fprintln(c.stderr, plain(fmt.Sprintf(format, args...)))
}

// counter returns a function that reports how far slow work has come, every few seconds.
func (c *console) counter(what string) func(done, total int) {
	shown := time.Now()
	return func(done, total int) {
		if time.Since(shown) > 5*time.Second {
			c.note("%s: %d of %d", what, done, total)
			shown = time.Now()
		}
	}
}

// plain escapes whatever in a file's or class's name would break the line or steer the terminal.
func plain(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// some lists the first few of many names.
func some(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
