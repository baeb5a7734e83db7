package checkpoint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Settings are whatever decides a run's result, with names and values fit for an error.
type Settings map[string]string

// Set stores a value that may be any bytes, so that it survives JSON.
func (s Settings) Set(name, value string) { s[name] = printable(value) }

// Changes describes each setting that is not as in old, or returns "" if all are.
func (s Settings) Changes(old Settings) string {
	both := Settings{}
	maps.Copy(both, s)
	maps.Copy(both, old)
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if old[name] != s[name] {
			changes = append(changes, fmt.Sprintf("%s was %s and is now %s", printable(name), printable(cmp.Or(old[name], "unset")), cmp.Or(s[name], "unset")))
		}
	}
	return strings.Join(changes, "; ")
}

// printable quotes text that JSON would change, or that a terminal would obey.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r == unicode.ReplacementChar || !unicode.IsPrint(r) }) {
		return strconv.QuoteToASCII(text)
	}
	return text
}
