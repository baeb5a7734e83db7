package main

import (
	"encoding/csv"
	"regexp"
	"strconv"
	"strings"
)

// formula finds where a spreadsheet could begin one: at the start of a cell, or after what it
// divides cells by in other languages.
var formula = regexp.MustCompile(`(^|[;\t\r\n])([\pZ"]*[-=+@＝＋－＠])`)

// csvRow returns a line of CSV, without its end. Text that a spreadsheet would run as a formula
// gets an apostrophe before it. Numbers stay as they are.
func csvRow(cells ...string) string {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		if safe[i] = cell; strings.ContainsAny(cell, "-=+@＝＋－＠") && !isNumber(cell) {
			safe[i] = formula.ReplaceAllString(cell, "$1'$2")
		}
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{safe}) // a Builder takes everything
	return strings.TrimSuffix(line.String(), "\n")
}

func isNumber(cell string) bool {
	_, err := strconv.ParseFloat(cell, 64)
	return err == nil && strings.Trim(cell, "0123456789+-.eE") == ""
}
