package main

import "testing"

func TestCSVRowHasNoFormula(t *testing.T) {
	for cell, want := range map[string]string{
		"cat-1.png": "cat-1.png", "a,b": `"a,b"`, "-1.5e-07": "-1.5e-07",
		"=1+1": "'=1+1", "+A1": "'+A1", "-1+2": "'-1+2", "@SUM(A1)": "'@SUM(A1)", "-Inf": "'-Inf", "＝1": "'＝1",
		"; =1": ";' =1", "\t=1": "\"\t'=1\"", "a;=1;+A1": "a;'=1;'+A1", `a;"=1`: `"a;'""=1"`,
	} {
		if got := csvRow("x", cell); got != "x,"+want {
			t.Errorf("%q is written as %q, want %q", cell, got[2:], want)
		}
	}
}
