package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/pretrain"
)

// A variant is one way to build and train the network.
type variant struct {
	name       string
	method     pretrain.Method // none means one stage
	background float64
	network    models.AttentionOptions
	augment    data.Augment
	paper      string // its accuracy on Corel-1000, where that is known
}

// A table compares variants with its first.
type table struct {
	name, title string
	variants    []variant
}

var (
	cnn   = variant{name: "cnn", paper: "66.5"}
	ctcnn = variant{name: "ctcnn", method: pretrain.CTCNN, paper: "70.3"}
	bgcnn = variant{name: "bgcnn", method: pretrain.BGCNN, paper: "74.1"}

	channel, spatial = layers.ChannelAttention{ReLU: true}, layers.SpatialAttention{ReLU: true}

	mainTable   = table{"accuracy", "Two-stage training", []variant{cnn, ctcnn, bgcnn}}
	otherTables = []table{
		{"attention", "BGCNN with attention; bgcnn's ReLU is mixed attention", []variant{
			bgcnn,
			activated("channel-first", channel, nil), activated("spatial-first", spatial, nil),
			activated("channel-both", channel, channel), activated("spatial-both", spatial, spatial),
		}},
		{"background", "The background's weight; bgcnn's is 0.5", []variant{cnn, weighted(0.3, "71.7"), bgcnn, weighted(0.7, "72.9")}},
		{"sigmoid", "BGCNN with ReLU or sigmoid", []variant{bgcnn, activated("sigmoid", layers.MixedAttention{}, layers.MixedAttention{})}},
		{"regularised", "With dropout and augmentation", []variant{regularised(bgcnn), bgcnn, regularised(cnn)}},
	}
)

const tableNames = "attention, background, sigmoid and regularised"

func activated(name string, first, second layers.Module) variant {
	return variant{name: name, method: pretrain.BGCNN, network: models.AttentionOptions{First: first, Second: second}}
}

func weighted(background float64, paper string) variant {
	return variant{name: fmt.Sprint("bgcnn-", background), method: pretrain.BGCNN, background: background, paper: paper}
}

// regularised uses common values, as the paper gives none.
func regularised(v variant) variant {
	return variant{
		name: v.name + "-regularised", method: v.method,
		network: models.AttentionOptions{Dropout: 0.5}, augment: data.Augment{Pad: 4, Flip: true},
	}
}

// chooseTables returns the main table, and those in a list with commas.
func chooseTables(list string) ([]table, error) {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	for _, name := range names {
		if name != "all" && !slices.ContainsFunc(otherTables, func(t table) bool { return t.name == name }) {
			return nil, fmt.Errorf("unknown table %q: -tables takes all, or any of %s, with commas", name, tableNames)
		}
	}
	tables := []table{mainTable}
	for _, t := range otherTables {
		if slices.Contains(names, t.name) || slices.Contains(names, "all") {
			tables = append(tables, t)
		}
	}
	return tables, nil
}

// variantsOf lists each variant once, however many tables share it.
func variantsOf(tables []table) (variants []variant) {
	for _, t := range tables {
		for _, v := range t.variants {
			if !slices.Contains(variants, v) {
				variants = append(variants, v)
			}
		}
	}
	return variants
}
