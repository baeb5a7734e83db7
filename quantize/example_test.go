package quantize_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/sample"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/models"
	"github.com/quern/quern/quantize"
)

func ExampleInt8() {
	ctx := context.Background()
	sets, err := sample.Open(ctx, data.Options{})
	if err != nil {
		log.Fatal(err)
	}
	model, err := infer.Freeze(models.MLP(newRand(), 28*28, 10), sets.Train.Info()) // or infer.Load
	if err != nil {
		log.Fatal(err)
	}

	small, report, err := quantize.Int8(ctx, model, sets.Train, quantize.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(quantize.IsInt8(small), report.Error < quantize.DefaultTolerance, report.Float32)
	fmt.Printf("%.1f of the size\n", float64(report.After.Bytes)/float64(report.Before.Bytes))
	// Output:
	// true true []
	// 0.3 of the size
}
